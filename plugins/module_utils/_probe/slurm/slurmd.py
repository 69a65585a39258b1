"""How slurmd runs on this host: where its settings are, under which name, and whether it can detect GPUs itself."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ..._version import numbers
from ..machine import Machine
from .slurm_conf import SlurmConf

CONFIGLESS_CACHE = "/run/slurm/conf"
_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/opt/slurm/etc")
_OPTION_FILES = ("/etc/default/slurmd", "/etc/sysconfig/slurmd")
_UNIT_FILES = ("/etc/systemd/system/slurmd.service", "/etc/systemd/system/slurmd.service.d/*.conf")
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/*-linux-gnu")
_LOADS_VERSIONED_NVML = (24, 11)  # earlier releases open only libnvidia-ml.so, which some driver packages lack


class Slurmd(NamedTuple):
    program: str | None
    is_running: bool
    slurm_conf: str
    is_configless: bool
    name: str | None  # from -N
    dynamic: str | None  # of a node that joins by itself, what stands in for its line in slurm.conf


def _processes(machine: Machine, name: str) -> list[str]:
    """Those that root has started: any user can give a process that name, also a set-uid one."""
    named = (os.path.dirname(path) for path in machine.glob("/proc/[0-9]*/comm") if machine.read(path) == name)
    return [path for path in named if re.search(r"^Uid:\s+0\s", machine.read(f"{path}/status"), re.MULTILINE)]


def has_jobs(machine: Machine) -> bool:
    """Under cgroup v2, one slurmstepd runs at all times. That of a job has the job's id in its title."""
    titles = (machine.read(f"{process}/cmdline") for process in _processes(machine, "slurmstepd"))
    return any(re.match(r"slurmstepd: \[", title) for title in titles)


def read_slurmd(machine: Machine) -> Slurmd:
    """From its process, or else from the files that it is started with."""
    running = _processes(machine, "slurmd")
    if running:
        options = machine.read(f"{running[0]}/cmdline").replace("\0", "\n")
        variables = machine.read(f"{running[0]}/environ").replace("\0", "\n")
        program = (machine.link(f"{running[0]}/exe") or "").removesuffix(" (deleted)")
    else:
        files = (path for pattern in (*_OPTION_FILES, *_UNIT_FILES) for path in machine.glob(pattern))
        variables = re.sub(r"(?m)^\s*#.*", "", "\n".join(map(machine.read, files)))
        options, program = "\n".join(re.findall(r"(?:SLURMD_OPTIONS|ExecStart)=(.*)", variables)), ""

    def option(flag: str) -> str | None:
        found = re.search(rf"""(?:^|[\s"']){flag}\s*([\w./-]+)""", options)
        return found[1] if found else None

    named = option("-f") or next(iter(re.findall(r"\bSLURM_CONF=[\"']?(/[^\s\"']+)", variables)), None)
    usual = (f"{folder}/slurm.conf" for folder in _FOLDERS)
    local = named if named and "/conf-cache/" not in named else next(filter(machine.exists, usual), None)
    is_configless = "--conf-server" in options or (not local and machine.lexists(CONFIGLESS_CACHE))
    dynamic = re.search(r"--conf[=\s]+(.*)", options)
    return Slurmd(
        program=program or machine.find_program("slurmd"),
        is_running=bool(running),
        slurm_conf=f"{CONFIGLESS_CACHE}/slurm.conf" if is_configless else local or f"{_FOLDERS[0]}/slurm.conf",
        is_configless=is_configless,
        name=option("-N"),
        dynamic=re.sub(r"""["'\\]""", "", dynamic[1] if dynamic else "") if re.search(r"-Z\b", options) else None,
    )


def has_nvml(machine: Machine, slurmd: Slurmd, conf: SlurmConf) -> bool:
    """Whether `AutoDetect=nvml` works. Without its plugin or NVIDIA's library, Slurm would find no GPU."""
    if not slurmd.program:
        return False
    prefix = os.path.dirname(os.path.dirname(machine.resolve(slurmd.program)))
    usual = ":".join(f"{prefix}/{folder}/{name}" for folder in _LIBRARY_FOLDERS for name in ("slurm", "slurm-wlm"))
    if not any(machine.glob(f"{folder}/gpu_nvml.so") for folder in conf.settings.get("plugindir", usual).split(":")):
        return False

    def has_library(name: str) -> bool:
        return any(
            machine.exists(path) for folder in _LIBRARY_FOLDERS for path in machine.glob(f"/usr/{folder}/{name}")
        )

    if has_library("libnvidia-ml.so"):
        return True
    version = re.search(r"[0-9]+\.[0-9]+", machine.printed(slurmd.program, "-V"))
    return bool(version and numbers(version[0]) >= _LOADS_VERSIONED_NVML and has_library("libnvidia-ml.so.1"))
