"""Runs a command as sshd would. Without a console of its own, pwsh.exe ends at once and has run nothing."""

import re
import subprocess
import sys

with open(sys.argv[1], encoding="utf-8") as file:
    # Ansible makes its temporary folders with Windows PowerShell, and Wine's is a dummy.
    command = re.sub(r"(?i)^powershell(\.exe)? ", "C:/tools/powershell/pwsh.exe ", file.read())
no_window = 0x08000000
done = subprocess.run(command, input=sys.stdin.buffer.read(), capture_output=True, creationflags=no_window)
sys.stdout.buffer.write(done.stdout)
sys.stderr.buffer.write(done.stderr)
sys.exit(done.returncode)
