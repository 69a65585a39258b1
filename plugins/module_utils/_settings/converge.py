"""Brings the GPUs to their settings: all of them, or after a failure none."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from .._containers import cdi
from .._driver import services
from .._driver.device_nodes import create_device_nodes
from .._errors import Refusal
from .._options.gpu_settings import ECC, MIG
from .._probe.cdi import gpu_specs
from .._probe.gpu.gpu_settings import PERSISTENCE
from .._probe.schedulers import SCHEDULER_DAEMONS, scheduler_daemon
from .._probe.slurm.slurmd import has_jobs
from .._system.ledger import Ledger
from . import boot, kept
from .command import alone
from .gpus import ON, Gpu, GpuReader, Targets, layout_of
from .setter import Setter, lasting_jobs, only_adds

Choose = Callable[[Sequence[Gpu]], Targets]
_MIG_PARTED = "nvidia-mig-manager.service"


def read_all(reader: GpuReader) -> list[Gpu]:
    gpus = reader.read()
    if reader.silent:
        raise Refusal(
            f"nvidia-smi cannot read GPU {', '.join(reader.silent)}, so no GPU setting is changed.",
            "Run the playbook gpufleet.nvidia.health to see why.",
        )
    return gpus


def changes_for(gpus: Sequence[Gpu], targets: Targets) -> Targets:
    return {gpu.uuid: lacking for gpu in gpus if (lacking := gpu.lacks(targets.get(gpu.uuid, {})))}


def predict(ledger: Ledger, gpus: Sequence[Gpu], changes: Targets) -> None:
    """For the diff, and for the components that follow the layout."""
    for gpu in (gpu for gpu in gpus if gpu.uuid in changes):
        new = changes[gpu.uuid]
        old = {name: gpu.values[name] for name in new if name in gpu.values}
        ledger.show(str(gpu), *("".join(f"{gpu.describe(*row)}\n" for row in side.items()) for side in (old, new)))
        if new.get(MIG) == ON and not gpu.profiles:
            ledger.warnings.append(f"{gpu} lists its MIG profiles only with MIG on, so its layout is checked then.")
            ledger.so_far.mig_is_unknown = True
        elif MIG in new:
            ledger.so_far.mig_layouts[gpu.reading.bus_id] = gpu.devices(new[MIG])


def converge(
    ledger: Ledger, choose: Choose, is_drained: bool = False, forget: dict[str, list[str]] | None = None
) -> str | None:
    """Returns what waits for a reboot. The settings in `forget` are no longer kept for the boot."""
    # The lock goes first: the monitors start after the unit, which may be waiting for it.
    with contextlib.ExitStack() as afterwards, alone(ledger):
        reader = GpuReader(ledger.machine)
        start = gpus = read_all(reader)
        targets, rows = choose(gpus), kept.read_kept(ledger.machine, gpus)
        changes = changes_for(gpus, targets)
        _require_free(ledger, gpus, changes, None if is_drained else rows)
        predict(ledger, gpus, changes)
        _warn(ledger, gpus, targets)
        # First, so that the next run or the next boot finishes what an interruption leaves.
        boot.keep(ledger, kept.with_targets(rows, start, targets))
        is_owed = ledger.record.entry(kept.RECORD_NAME).pending.restart
        if is_owed or any(MIG in values for values in changes.values()):
            afterwards.enter_context(_following_layout(ledger))
        try:
            gpus = _set(ledger, reader, gpus, targets)
            if any(gpu.profiles and not old.profiles for old, gpu in zip(start, gpus)):
                targets = choose(gpus)
                boot.keep(ledger, kept.with_targets(rows, start, targets))
                gpus = _set(ledger, reader, gpus, targets)
        except Refusal as failure:
            if ledger.dry:
                raise
            boot.keep(ledger, rows)
            raise Refusal(f"{failure.cause}\n{_go_back(ledger, reader, start, changes)}", failure.fix) from failure
        if forget and not ledger.dry:
            boot.keep(ledger, kept.without(kept.with_targets(rows, start, targets), forget))
        return _waiting(gpus, targets)


def _set(ledger: Ledger, reader: GpuReader, gpus: list[Gpu], targets: Targets) -> list[Gpu]:
    changes, setter = changes_for(gpus, targets), Setter(ledger, reader)
    for gpu in gpus:
        for name, value in changes.get(gpu.uuid, {}).items():
            setter.change(gpu, name, value)
    return (ledger.do(setter.require, targets) or gpus) if changes else gpus


def _go_back(ledger: Ledger, reader: GpuReader, start: Sequence[Gpu], changes: Targets) -> str:
    had = {gpu.uuid: {name: gpu.values[name] for name in changes[gpu.uuid]} for gpu in start if gpu.uuid in changes}
    try:
        gpus = _set(ledger, reader, reader.read(), had)
    except Refusal as failure:
        return f"The earlier settings are not all back either. {failure.cause}\n"
    return " ".join(filter(None, ("The GPUs have their earlier settings again.", _waiting(gpus, had))))


def _require_free(ledger: Ledger, gpus: Sequence[Gpu], changes: Targets, rows: Sequence[kept.KeptGpu] | None) -> None:
    """`rows` is None on a drained node."""
    changing = [gpu for gpu in gpus if gpu.uuid in changes]
    divided = [gpu for gpu in changing if MIG in changes[gpu.uuid]]
    daemon = scheduler_daemon(ledger.machine) if divided and rows is not None else None
    fix = "Run the playbook gpufleet.nvidia.upgrade, which drains the node first"
    fix += f", with gpufleet_upgrade_scheduler: {SCHEDULER_DAEMONS[daemon]}." if daemon else "."
    begun = {row.uuid: row.wanted.get(MIG) for row in rows or ()}
    for gpu in divided if daemon else ():
        value = changes[gpu.uuid][MIG]
        if layout_of(gpu.values[MIG]) and not (begun.get(gpu.uuid) == value and only_adds(gpu, value)):
            change = f"{gpu.describe(MIG, gpu.values[MIG])}, and is to get {gpu.describe(MIG, value)}"
            cause = f"{gpu} has {change}. {daemon} runs on this node, and counts on that layout."
            raise Refusal(cause, f"{fix} Give it that layout as nvidia_gpu_settings_mig, with the state present.")
    # A scheduler may abort any job on a node whose count of GPUs changes.
    if daemon and has_jobs(ledger.machine):  # one may have been given a GPU, and not have opened it yet
        raise Refusal("Slurm runs a job on this node, so its MIG layout is not changed.", fix)
    affected = gpus if daemon else changing
    jobs = lasting_jobs(ledger.machine, affected) if affected else {}
    for gpu in (gpu for gpu in affected if gpu.uuid in jobs):
        raise Refusal(f"{gpu} is in use by {jobs[gpu.uuid]}, so no GPU setting is changed.", fix)


def _warn(ledger: Ledger, gpus: Sequence[Gpu], targets: Targets) -> None:
    if any(MIG in values for values in targets.values()) and services.starts_at_boot(ledger.machine, _MIG_PARTED):
        ledger.warnings.append(f"{_MIG_PARTED} sets a MIG layout at boot too. Run `systemctl disable {_MIG_PARTED}`.")
    volatile = [gpu for gpu in gpus if targets.get(gpu.uuid, {}).keys() - {ECC}]
    if not ledger.so_far.loaded_module and any(gpu.reading.values.get(PERSISTENCE) == "0" for gpu in volatile):
        ledger.warnings.append(
            f"An idle GPU can lose its settings without persistence mode. Start {services.PERSISTENCE}."
        )


@contextlib.contextmanager
def _following_layout(ledger: Ledger) -> Iterator[None]:
    """DCGM and its exporter hold the GPUs, and look for instances only at their start. CDI lists the instances."""
    specs = gpu_specs(ledger.machine) if ledger.machine.which("nvidia-ctk") else []
    unedited = [spec for spec in specs if ledger.do(cdi.is_unedited, ledger, spec)]
    pending = ledger.record.entry(kept.RECORD_NAME).pending
    pending.restart = "followers"  # saved ahead of the change, so that the next run does this if ours is cut short
    stopped = services.stop_gpu_services(ledger, services.MONITORS)
    try:
        yield
    finally:
        try:
            ledger.do(create_device_nodes, ledger)
            for spec in specs:
                ledger.changes.append(f"generate {spec}")
                ledger.so_far.generated_specs.add(spec)
                ledger.do(cdi.regenerate, ledger, spec, spec in unedited)
        finally:
            services.start_gpu_services(ledger, among=services.MONITORS)
            if ledger.dry:  # they still run, so nothing above has predicted their start
                ledger.changes += [f"start {unit}" for unit in services.active_units(ledger, stopped)]
        pending.restart = None


def waiting_modes(gpu: Gpu, wanted: dict[str, str]) -> list[str]:
    """Those that are not in force until a reboot, or will not be once they are set."""
    due = gpu.lacks(wanted)
    modes = [name for name in gpu.waiting if name in wanted and name not in due]
    return [*modes, ECC] if ECC in due and ECC not in gpu.waiting else modes


def _waiting(gpus: Sequence[Gpu], targets: Targets) -> str | None:
    found = []
    for name, title, cure in ((MIG, "MIG mode", "a reset of the GPU or a reboot"), (ECC, "ECC mode", "a reboot")):
        if indexes := [str(gpu.index) for gpu in gpus if name in waiting_modes(gpu, targets.get(gpu.uuid, {}))]:
            found.append(f"The new {title} of GPU {', '.join(indexes)} needs {cure}.")
    return " ".join(found) or None


def take_back(ledger: Ledger, is_drained: bool) -> str | None:
    """Gives each GPU what it had before, unless the site has changed that setting since."""

    def earlier(gpus: Sequence[Gpu]) -> Targets:
        rows, targets = {row.uuid: row for row in kept.read_kept(ledger.machine, gpus)}, {}
        for gpu in (gpu for gpu in gpus if gpu.uuid in rows):
            row = rows[gpu.uuid]
            # Where both are the same, an interrupted run has begun to take it back.
            theirs = [name for name, value in gpu.lacks(row.wanted).items() if value != row.before.get(name)]
            targets[gpu.uuid] = {name: value for name, value in row.before.items() if name not in theirs}
        return targets

    reader, waiting = GpuReader(ledger.machine), None
    if (reader.read() and not reader.silent) or (reader.silent and not is_drained):  # only uninstall goes on without
        waiting = converge(ledger, earlier, is_drained)
    else:
        ledger.warnings.append("nvidia-smi cannot read every GPU, so ECC modes and Ampere's MIG mode stay as they are.")
    boot.keep(ledger, [])
    return waiting
