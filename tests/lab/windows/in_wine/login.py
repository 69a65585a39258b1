"""Runs a command as sshd would. Without a console of its own, pwsh.exe ends at once and has run nothing."""

import subprocess
import sys

with open(sys.argv[1], encoding="utf-8") as file:
    command = file.read()
no_window = 0x08000000
done = subprocess.run(command, input=sys.stdin.buffer.read(), capture_output=True, creationflags=no_window)
sys.stdout.buffer.write(done.stdout)
sys.stderr.buffer.write(done.stderr)
sys.exit(done.returncode)
