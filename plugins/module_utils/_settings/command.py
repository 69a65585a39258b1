"""The command gpufleet-gpu-settings, which a unit runs at boot and after each load of the driver."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from .._driver import services
from .._driver.gpu_settings import PATIENCE
from .._errors import Refusal
from .._options.gpu_settings import DEFAULT, MIG
from .._plan.mig_layout import with_whole_instances
from .._probe.gpu import saved_settings
from .._probe.gpu.pci import read_pci
from .._probe.machine import Machine
from .._system.accounts import require_trusted
from .._system.ledger import Ledger
from .._system.locks import RUN_LOCK, try_lock, wait_until_free
from .._system.shell import Shell
from . import kept
from .gpus import CLOCKS, Gpu, GpuReader, Targets, Values, mig_value
from .setter import Setter, lasting_jobs, only_adds

LOCK = "/run/gpufleet-gpu-settings.lock"


@contextlib.contextmanager
def alone(ledger: Ledger) -> Iterator[None]:
    """Keeps the unit and a run from setting the GPUs at once."""
    with contextlib.ExitStack() as held:

        def holder() -> str | None:
            if lock := try_lock(ledger.machine, LOCK):
                held.enter_context(lock)
            return None if lock else "gpufleet-gpu-settings is still setting the GPUs"

        ledger.do(wait_until_free, holder, PATIENCE)
        yield


def _run_restores(machine: Machine) -> bool:
    """Whether a run is in the middle of a reload. It calls this command itself once the GPUs are back."""
    if not machine.exists(saved_settings.PATH):
        return False
    if lock := try_lock(machine, RUN_LOCK):
        lock.close()
    return lock is None


def _due(ledger: Ledger, gpu: Gpu, wanted: Values) -> Values:
    # Nothing tells whether a reload has unlocked the clocks.
    due = {**gpu.lacks(wanted), **{name: wanted[name] for name in CLOCKS if wanted.get(name, DEFAULT) != DEFAULT}}
    saved = saved_settings.read_saved(ledger.machine)
    layouts = [row.layout for row in saved.gpus if row.layout and row.among([gpu.reading])] if saved else []
    if MIG in due and (not only_adds(gpu, due[MIG]) or _differs(gpu, layouts, due[MIG])):
        ledger.warnings.append(f"{gpu} has been given another MIG layout, which stays.")
        del due[MIG]
    return due


def _differs(gpu: Gpu, saved: list[list[list[int]]], value: str) -> bool:
    """Whether a run has saved another layout before this boot, and will restore that."""
    return any(mig_value(with_whole_instances(layout, gpu.profiles)) != value for layout in saved if gpu.profiles)


def bring_back(ledger: Ledger, only_clocks: bool = False) -> None:
    """Only adds: it destroys no MIG instance, and leaves a busy GPU alone."""
    machine, reader = ledger.machine, GpuReader(ledger.machine)
    gpus, setter = reader.read(), Setter(ledger, reader)
    rows = {row.uuid: row for row in kept.read_kept(machine, gpus)}
    mine = [gpu for gpu in gpus if gpu.uuid in rows]
    due: Targets = {}
    for gpu in mine:
        wanted = {name: value for name, value in rows[gpu.uuid].wanted.items() if name in CLOCKS or not only_clocks}
        due[gpu.uuid] = _due(ledger, gpu, wanted)
    jobs, faults = lasting_jobs(machine, [gpu for gpu in mine if due[gpu.uuid]]), []
    for gpu in mine:
        if gpu.uuid in jobs and gpu.lacks(due.pop(gpu.uuid)):
            faults.append(f"{gpu} lacks its settings, and is in use by {jobs[gpu.uuid]}.")
        for name, value in due.get(gpu.uuid, {}).items():
            setter.change(gpu, name, value)
    if any(MIG in values for values in due.values()):  # they come after this unit, so it cannot wait for them
        for unit in services.MONITORS:
            ledger.shell.run_within(PATIENCE, "systemctl", "try-restart", "--no-block", unit)
    answering = {gpu.reading.bus_id for gpu in gpus}
    on_bus = {gpu.pci_bus_id for gpu in read_pci(machine)[0] if gpu.kernel_driver != "vfio-pci"}
    faults += [f"GPU {row.bus_id} does not answer." for row in rows.values() if row.bus_id in on_bus - answering]
    for gpu in setter.require(due):
        if any(name in gpu.waiting for name in (rows[gpu.uuid].wanted if gpu.uuid in rows else ())):
            ledger.warnings.append(f"A mode of {gpu} waits for a reset or a reboot.")
    if faults:
        raise Refusal(" ".join(faults), "Remove the cause, then run `systemctl start gpufleet-gpu-settings`.")


def main(arguments: list[str]) -> int:
    """The unit gives `--unit`, and a run that has restored all other settings `--clocks`."""
    machine = Machine()
    try:
        require_trusted(kept.PATH)
        ledger = Ledger(machine, Shell(None, retries=0, lock_timeout=0), dry=False)
        if arguments == ["--unit"] and _run_restores(machine):
            return 0
        try:
            with alone(ledger):
                bring_back(ledger, only_clocks=arguments == ["--clocks"])
        finally:
            sys.stdout.writelines(f"{line}\n" for line in (*ledger.changes, *ledger.warnings))
    except (Refusal, OSError) as failure:
        sys.stderr.write(f"{failure}\n")
        return 1
    return 0
