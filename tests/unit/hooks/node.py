"""A host made of files, on which the command runs from its archive, in a process of its own."""

import json
import shutil
import subprocess
import sys
from functools import cache

from ansible_collections.gpufleet.nvidia.plugins.module_utils._commands import archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._hooks import command, install
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.health import CHECKS

from tests.unit.facts.hosts import FakeHost

LOADED = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.95.05"
JOB_FAULT = "NVRM: Xid (PCI:0000:1a:00): 31, pid=7, name=train, Ch 00000008, MMU Fault"
OFF_THE_BUS = "NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off the bus."
GSP_TIMEOUT = "NVRM: Xid (PCI:0000:1a:00): 119, Timeout after 6s of waiting for RPC response from GPU0 GSP!"
UNKNOWN_XID = "NVRM: Xid (PCI:0000:1a:00): 250, of a later driver"
# Comes before the installed script, and points it at the files and the programs of this host.
_REDIRECT = """\
import sys
sys.path.insert(0, {archive!r})
from gpufleet._probe import machine
machine.THIS_MACHINE.root, machine._SYSTEM_PATH = {root!r}, {programs!r}
"""


@cache
def _packed():
    return archive.pack(archive.sources_of(command))


def command_line(host, before="", **settings):
    usual = {"timeout": 20, "scontrol": ["scontrol"], "checks": list(CHECKS), "platform": "auto"}
    settings = command.Settings(**{**dict.fromkeys(command.Settings._fields), **usual, **settings})
    if not host.path(install.ARCHIVE).exists():
        host.write(install.ARCHIVE, _packed())
        host.path("/run").mkdir(exist_ok=True)
    redirect = _REDIRECT.format(archive=str(host.path(install.ARCHIVE)), root=str(host.root), programs=str(host.bin))
    return [sys.executable, "-IS", "-c", redirect + before + install._launcher(settings)]


class Node(FakeHost):
    def __init__(self, directory):
        super().__init__(directory)
        for tool in ("cat", "sleep", "setsid"):
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.working()
        self.log()

    def log(self, *lines):
        self.write("/dev/kmsg", "".join(f"4,{n},{n}000000,-;{line}\n" for n, line in enumerate((LOADED, *lines))))

    def check(self, *arguments, environment=None, **settings):
        """It waits for the pipes to close, as Slurm does."""
        options = {"env": environment or {"SLURMD_NODENAME": "gpu7"}, "cwd": self.root.parent, "timeout": 60}
        return subprocess.run([*command_line(self, **settings), *arguments], capture_output=True, text=True, **options)

    def result(self, **settings):
        return json.loads(self.check("json", **settings).stdout)

    def slurm(self, state, reason=""):
        """Runs the hook on a node in that state. Returns the settings that it gave to `scontrol update`."""
        reason = reason and f"   Reason={reason} [root@2026-01-01T00:00:00]\n"
        self.write("/node", f"NodeName=gpu7 Arch=x86_64\n   CPUAlloc=0\n   State={state} ThreadsPerCore=1\n{reason}")
        self.write("/updates")
        update = f'printf "%s\\n" "$@" >>{self.path("/updates")}'
        self.script("scontrol", f'if [ "$1" = show ]; then cat {self.path("/node")}; else shift; {update}; fi')
        done = self.check("slurm")
        assert done.returncode == 0, done
        return dict(line.split("=", 1) for line in self.path("/updates").read_text().splitlines())
