"""The processes and modules that stand in the way of a switch."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import signal
import time
from collections.abc import Iterable

from .._driver.services import PART_OF_THE_DRIVER, gpu_jobs
from .._probe.gpu import mig
from .._probe.kernel.driver import gpu_users
from .._probe.machine import Machine
from .._system.shell import Shell
from .._text import some

OWN_MODULES = ("nvidia", "nvidia_uvm", "nvidia_modeset", "nvidia_drm", "nvidia_peermem")
# As the kernel cuts their names.
_PLUGINS = ("nvidia-device-p", "nvidia-gpu-devi")
_DAEMONSETS = (*_PLUGINS, "gpu-feature-dis", "dcgm-exporter", "nv-hostengine")
SLURMD = "slurmd.service"
_GRACE = 15  # seconds between SIGTERM and SIGKILL


def gpu_holders(machine: Machine) -> list[int]:
    """Less NVIDIA's services, which we stop ourselves."""
    return list(gpu_jobs(machine, PART_OF_THE_DRIVER))


def is_being_killed(machine: Machine, pid: int) -> bool:
    """A process that waits in a hung driver outlasts SIGKILL. It will never do any work again."""
    masks = re.findall(r"^(?:SigPnd|ShdPnd):\s+([0-9a-f]+)", machine.read(f"/proc/{pid}/status"), re.MULTILINE)
    return any(int(mask, 16) & 1 << (signal.SIGKILL - 1) for mask in masks)


def units_to_stop(machine: Machine, shell: Shell, named: Iterable[str], with_slurmd: bool) -> list[str]:
    """The units to stop before the switch, and to start after it."""
    units = list(named)
    # slurmd keeps NVML open where it detects the GPUs itself, and does not start while its MIG instances are gone.
    in_the_way = "slurmd" in gpu_users(machine).values() or mig.has_instances(machine)
    if with_slurmd and in_the_way:
        units.append(SLURMD)
    return [unit for unit in units if _is_in_effect(shell, unit)]


def _is_in_effect(shell: Shell, unit: str) -> bool:
    """A oneshot, as one that sets a power limit, is inactive once it has run well."""
    lines = shell.run("systemctl", "show", "--property=ActiveState,Type,ExecMainStartTimestampMonotonic", unit).stdout
    state = dict(line.partition("=")[::2] for line in lines.splitlines())
    has_run = state.get("Type") == "oneshot" and state.get("ExecMainStartTimestampMonotonic") != "0"
    return state.get("ActiveState") in ("active", "reloading", *["inactive"] * has_run)


def daemonset_holders(machine: Machine) -> list[int]:
    """NVIDIA's own pods, which no drain ends."""
    pids = [pid for pid, name in gpu_jobs(machine, PART_OF_THE_DRIVER).items() if name.startswith(_DAEMONSETS)]
    return [pid for pid in pids if "kubepods" in machine.read(f"/proc/{pid}/cgroup")]


def device_plugins(machine: Machine) -> list[int]:
    """In pods. One lists the MIG instances only at its start, and need not keep a GPU open."""
    pids = (int(path.split("/")[2]) for path in machine.glob("/proc/[0-9]*/comm") if machine.read(path) in _PLUGINS)
    return [pid for pid in pids if "kubepods" in machine.read(f"/proc/{pid}/cgroup")]


def gpu_pods(machine: Machine, with_plugins: bool = False) -> list[str]:
    """The UIDs of the pods that have a GPU open. Under systemd a cgroup's name has _ for each -."""
    pids = [*gpu_users(machine), *(device_plugins(machine) if with_plugins else ())]
    groups = "\n".join(machine.read(f"/proc/{pid}/cgroup") for pid in pids)
    return sorted({uid.replace("_", "-") for uid in re.findall(r"kubepods.*?[-/]pod([0-9a-f_-]{32,36})", groups)})


def file_holders(machine: Machine, paths: Iterable[str]) -> list[int]:
    """The processes that run one of these programs, or have one of these libraries loaded."""
    real = {machine.resolve(path) for path in paths}
    if not real:
        return []
    return [
        int(maps.split("/")[2])
        for maps in machine.glob("/proc/[0-9]*/maps")
        if not real.isdisjoint(re.findall(r" (/.*)$", machine.read(maps), re.MULTILINE))
    ]


def describe(machine: Machine, pids: Iterable[int]) -> str:
    def one(pid: int) -> str:
        details = [f"pid {pid}"]
        with contextlib.suppress(OSError, KeyError):
            details.append(f"user {pwd.getpwuid(os.stat(f'{machine.root}/proc/{pid}').st_uid).pw_name}")
        details += re.findall(r"/([^/\n]+\.service)$", machine.read(f"/proc/{pid}/cgroup"), re.MULTILINE)[-1:]
        return f"{machine.read(f'/proc/{pid}/comm')} ({', '.join(details)})"

    return some(map(one, pids))


def kill(machine: Machine, pids: list[int]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        deadline = time.monotonic() + _GRACE
        while (pids := [pid for pid in pids if machine.link(f"/proc/{pid}/exe")]) and time.monotonic() < deadline:
            time.sleep(0.2)


def loaded_modules(shell: Shell) -> dict[str, list[str]]:
    """NVIDIA's, each with the modules that use it."""
    rows = (line.split() for line in shell.run("lsmod").stdout.splitlines())
    return {row[0]: ",".join(row[3:4]).split(",") if row[3:] else [] for row in rows if row and row[0] in OWN_MODULES}


def reboot_cause(machine: Machine, shell: Shell) -> str | None:
    """Why the module will not unload even when no process has a GPU open, where that shows beforehand."""
    if others := sorted({user for users in loaded_modules(shell).values() for user in users} - set(OWN_MODULES)):
        return f"the kernel module {others[0]} uses the driver"
    for name in ("nouveau", "nova_core"):
        if machine.read(f"/sys/module/{name}/refcnt") not in ("", "0") and not machine.exists("/proc/driver/nvidia"):
            return f"{name} is in use and holds the GPUs"
    consoles = (machine.read(path) for path in machine.glob("/sys/class/graphics/fb[0-9]*/name"))
    if any(name.startswith("nvidia-drm") for name in consoles):
        return "the console is on nvidia_drm"
    return None
