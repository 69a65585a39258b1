"""A change of GPU settings in an upgrade: its plan, and its way back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._options.gpu_settings import MIG, read_rules
from .._system.ledger import Ledger
from . import boot, kept
from .converge import changes_for, predict, waiting_modes
from .gpu_state import GpuState
from .gpus import Gpu, GpuReader, Targets
from .targets import find_targets


def targets_of(state: GpuState, gpus: Sequence[Gpu]) -> Targets:
    if state.request is not None:
        return find_targets(read_rules(state.request), gpus)
    return {gpu.uuid: state.gpus[gpu.uuid] for gpu in gpus if gpu.uuid in state.gpus}


def _answering(ledger: Ledger) -> list[Gpu] | None:
    reader = GpuReader(ledger.machine)
    gpus = reader.read()
    return gpus if gpus and not reader.silent else None


def note_start(ledger: Ledger, start: GpuState, gpus: Sequence[Gpu], targets: Targets) -> None:
    """Adds the settings that are about to change to the way back, unless they are in it."""
    rows = {row.uuid: row.wanted for row in kept.read_kept(ledger.machine, gpus)}
    for gpu in gpus:
        for name in targets.get(gpu.uuid, {}).keys() & gpu.values.keys() - start.gpus.get(gpu.uuid, {}).keys():
            start.gpus.setdefault(gpu.uuid, {})[name] = gpu.values[name]
            if name not in rows.get(gpu.uuid, {}):
                start.not_kept.setdefault(gpu.uuid, []).append(name)


def plan_move(ledger: Ledger, goal: GpuState, driver_comes: bool) -> GpuState | None:
    """Completes `goal`. None where the GPUs are there already."""
    gpus = _answering(ledger)
    if gpus is None:
        rules = read_rules(goal.request or {})
        goal.changes_mig = any(MIG in values for values in (*goal.gpus.values(), *(rule.values for rule in rules)))
        return goal if driver_comes else None
    targets = targets_of(goal, gpus)
    changes = changes_for(gpus, targets)
    waiting = [name for gpu in gpus for name in waiting_modes(gpu, targets.get(gpu.uuid, {}))]
    goal.changes_mig = MIG in waiting or any(MIG in values for values in changes.values())
    goal.needs_reboot, goal.rebooted_from = bool(waiting), ""
    predict(ledger, gpus, changes)
    indexes: dict[str, list[str]] = {}
    for gpu in gpus:
        for name, value in changes.get(gpu.uuid, {}).items():
            indexes.setdefault(gpu.describe(name, value), []).append(str(gpu.index))
    ledger.warnings.extend(
        f"GPU {', '.join(numbers)}: {text} is set after the drain." for text, numbers in indexes.items()
    )
    # A GPU may have been set by hand, while the next boot would bring the earlier value.
    rows = kept.read_kept(ledger.machine, gpus)
    differing = (
        row.wanted.get(name, value) != value for row in rows for name, value in targets.get(row.uuid, {}).items()
    )
    return goal if changes or waiting or any(differing) else None


def leave_later_changes(ledger: Ledger, back: GpuState, reached: Mapping[str, Mapping[str, str]]) -> None:
    """A rollback keeps a setting that is no longer what the upgrade made it."""
    for gpu in _answering(ledger) or ():
        for name in gpu.lacks(dict(reached.get(gpu.uuid, {}))):
            if back.gpus.get(gpu.uuid, {}).pop(name, gpu.values.get(name)) != gpu.values.get(name):
                ledger.warnings.append(
                    f"The rollback leaves {gpu.describe(name, gpu.values[name])} on {gpu}: it was set later."
                )
                back.not_kept[gpu.uuid] = [other for other in back.not_kept.get(gpu.uuid, ()) if other != name]


def keep_for_boot(ledger: Ledger, state: GpuState) -> None:
    """So that a reload or a reboot on the way back does not bring the settings that are given up."""
    rows = kept.read_kept(ledger.machine, [])
    rows = [replace(row, wanted={**row.wanted, **state.gpus.get(row.uuid, {})}) for row in rows]
    boot.keep(ledger, kept.without(rows, state.not_kept))
