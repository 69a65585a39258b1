"""systemd, and the services that keep the GPUs open."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from functools import partial

from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._probe.kernel.driver import gpu_users, module_users
from .._probe.machine import Machine
from .._probe.trust import exposure
from .._system.ledger import Ledger
from .._system.ledger_files import link

SYSTEM = "/etc/systemd/system"
PERSISTENCE = "nvidia-persistenced.service"
FABRIC_MANAGER = "nvidia-fabricmanager.service"
# In the order in which they start.
DRIVER_DAEMONS = (PERSISTENCE, FABRIC_MANAGER, "nvidia-imex.service", "nvidia-powerd.service")
# They look for the MIG instances once, at their start.
MONITORS = ("nvidia-dcgm.service", "dcgm.service", "nvidia-dcgm-exporter.service", "dcgm-exporter.service")
# The container toolkit's: at each depmod the second starts the first, which opens the GPUs.
_CDI_REFRESH, _CDI_WATCH = "nvidia-cdi-refresh.service", "nvidia-cdi-refresh.path"
GPU_SERVICES = (*DRIVER_DAEMONS, *MONITORS, _CDI_REFRESH, _CDI_WATCH)
PART_OF_THE_DRIVER = ("nvidia-persiste", "nv-fabricmanage")  # the kernel cuts process names short
DAEMONS = (*PART_OF_THE_DRIVER, "nv-hostengine", "dcgm-exporter", "nvidia-imex", "nvidia-powerd")
# slurmd keeps NVML open where it detects the GPUs itself. It stands in the way of a reboot, but is no job.
NO_JOBS = (*DAEMONS, "slurmd")
_FIRST_USER = 1000  # the accounts of daemons have lower ids


def _is_in_gpu_service(machine: Machine, pid: int) -> bool:
    """Only system units count, and not a user's own unit of the same name."""
    groups = machine.read(f"/proc/{pid}/cgroup")
    is_users_own = re.search(r"/user@\d+\.service/", groups)
    return not is_users_own and not set(re.split(r"[/\n]", groups)).isdisjoint(GPU_SERVICES)


def _is_daemon(machine: Machine, pid: int) -> bool:
    """Anyone can give a job a daemon's name. A daemon has a system account, and a program that root has installed."""
    uid = re.search(r"^Uid:\s+(\d+)", machine.read(f"/proc/{pid}/status"), re.MULTILINE)
    program = machine.link(f"/proc/{pid}/exe") or ""
    if not uid or int(uid[1]) >= _FIRST_USER or not program or program.startswith(("/tmp/", "/var/tmp/", "/dev/")):
        return False
    # Sites build slurmd into a tree that their own account owns.
    is_slurmd = "/slurmd.service" in machine.read(f"/proc/{pid}/cgroup")
    return is_slurmd or not exposure(machine.path(os.path.dirname(program)))


def gpu_jobs(machine: Machine, ignored: tuple[str, ...]) -> dict[int, str]:
    """The processes that have a GPU open, but for the services that we can stop and start again."""
    return {
        pid: name
        for pid, name in gpu_users(machine).items()
        if not _is_in_gpu_service(machine, pid) and not (name in ignored and _is_daemon(machine, pid))
    }


def busy_with(machine: Machine, ignored: tuple[str, ...] = PART_OF_THE_DRIVER) -> str:
    return ", ".join([f"{name} (pid {pid})" for pid, name in gpu_jobs(machine, ignored).items()][:8])


def wait_for_idle_gpus(machine: Machine, seconds: float, ignored: tuple[str, ...] = PART_OF_THE_DRIVER) -> bool:
    deadline = time.monotonic() + seconds
    while gpu_jobs(machine, ignored):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.5)
    return True


def require_idle_gpus(machine: Machine, action: str, other_way: str = "") -> None:
    if users := busy_with(machine):
        fix = f"Drain the node first. {other_way}".strip()
        raise Refusal(f"The driver cannot be {action} while its GPUs are in use by {users}.", fix)


def has_systemd(machine: Machine) -> bool:
    return machine.is_dir("/run/systemd/system")  # false in a chroot or an image build


def active_units(ledger: Ledger, units: Sequence[str]) -> list[str]:
    if not units or not has_systemd(ledger.machine):
        return []
    states = ledger.shell.run("systemctl", "is-active", *units).stdout.split()
    return [unit for unit, state in zip(units, states) if state in ("active", "activating", "reloading")]


def unit_file(machine: Machine, unit: str) -> str | None:
    """None where it is missing or masked."""
    paths = (f"{directory}/{unit}" for directory in (SYSTEM, "/usr/lib/systemd/system", "/lib/systemd/system"))
    path = next(filter(machine.exists, paths), None)
    return path if path and machine.resolve(path) != os.devnull else None


def wants_link(unit: str) -> str:
    return f"{SYSTEM}/multi-user.target.wants/{unit}"


def starts_at_boot(machine: Machine, unit: str) -> bool:
    return bool(machine.glob(f"{SYSTEM}/*.wants/{unit}"))


def enable(ledger: Ledger, unit: str, path: str) -> None:
    """A link needs no daemon-reload, and no [Install] section, which Ubuntu's units lack."""
    if not ledger.machine.exists(wants_link(unit)):
        ledger.put(DRIVER, wants_link(unit), link(path))


def start(ledger: Ledger, unit: str) -> None:
    def restart() -> None:
        ledger.shell.run("systemctl", "reset-failed", unit)  # its package may have tried before the module was there
        if ledger.shell.run("systemctl", "restart", unit).status:
            log = ledger.shell.run("journalctl", "--no-pager", "--output=cat", "--lines=12", f"--unit={unit}")
            fix = f"Read `journalctl -u {unit}`, correct the error, then run again."
            raise Refusal(f"{unit} does not start:\n{log.problem}\n", fix)

    if has_systemd(ledger.machine):
        ledger.act(f"start {unit}", restart)


def reload_systemd(ledger: Ledger) -> bool:
    """Only after a unit changed, and only on an idle host: a reload can take the GPUs from running containers."""
    pending = ledger.record.entry(DRIVER).pending
    if not pending.systemd:
        return False
    if jobs := busy_with(ledger.machine, NO_JOBS):
        ledger.warnings.append(f"A changed unit waits for a run on an idle host. The GPUs are in use by {jobs}.")
        return False
    if has_systemd(ledger.machine):
        ledger.act("reload systemd", lambda: ledger.shell.require("systemctl", "daemon-reload"))
    pending.systemd = False
    ledger.save()
    return True


def stop_gpu_services(ledger: Ledger, among: Sequence[str] = GPU_SERVICES) -> list[str]:
    """Returns those to start again. The record keeps them too, for a run that is cut short."""
    pending = ledger.record.entry(DRIVER).pending
    predicted = ledger.so_far.stopped_units if ledger.dry else set()
    active = [unit for unit in active_units(ledger, among) if unit not in predicted]
    units = [unit for unit in GPU_SERVICES if unit in (*active, *pending.services)]
    pending.services = list(units)
    # An unload follows, and takes these along.
    pending.modules = list(dict.fromkeys([*pending.modules, *reversed(module_users(ledger.machine))]))
    for unit in reversed(active):
        ledger.act(f"stop {unit}", partial(ledger.shell.require, "systemctl", "stop", unit))
    ledger.so_far.stopped_units.update(active)
    if _CDI_REFRESH in active:  # a oneshot that is stopped counts as failed
        ledger.run("systemctl", "reset-failed", _CDI_REFRESH)
    return units


def module_lost(name: str) -> str:
    return f"The module {name} was loaded before, and does not load with this driver."


def start_gpu_services(ledger: Ledger, units: Iterable[str] = (), among: Sequence[str] = GPU_SERVICES) -> None:
    """These, and those that the record has as stopped by us."""
    pending = ledger.record.entry(DRIVER).pending
    for name in pending.modules:
        if ledger.run("modprobe", name).status:
            ledger.warnings.append(module_lost(name))
    _start_stopped(ledger, units, among)
    pending.modules = []


def resume_cdi_watch(ledger: Ledger, units: Iterable[str] = ()) -> None:
    """It needs no driver, so it comes back also where the others cannot."""
    _start_stopped(ledger, units, (_CDI_WATCH,))


def _start_stopped(ledger: Ledger, units: Iterable[str], among: Sequence[str]) -> None:
    pending = ledger.record.entry(DRIVER).pending
    stopped = {*units, *pending.services}
    wanted = [unit for unit in among if unit in stopped]
    active = active_units(ledger, wanted)
    for unit in (unit for unit in wanted if unit not in active and unit_file(ledger.machine, unit)):
        if unit == _CDI_REFRESH:  # it may hang or retry, and the specifications are checked apart from it
            ledger.act(f"start {unit}", partial(ledger.shell.run, "systemctl", "start", "--no-block", unit))
        else:
            start(ledger, unit)
    pending.services = [unit for unit in pending.services if unit in GPU_SERVICES and unit not in among]
