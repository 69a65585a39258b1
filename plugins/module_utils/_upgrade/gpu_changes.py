"""The part of an upgrade that changes GPU settings, such as the MIG layout. It comes after the driver is up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._errors import Refusal
from .._options.gpu_settings import COMPUTE_MODE, MIG
from .._probe.gpu.saved_settings import SavedGpu
from .._session.session import Session
from .._settings import moves
from .._settings.component import CHOICE
from .._settings.converge import converge
from .._settings.gpu_state import GpuState
from .._settings.gpus import Gpu, Targets
from .._stored import from_stored
from .journal import Journal
from .policy import Policy


def plan(session: Session, journal: Journal, earlier: Journal | None, policy: Policy) -> None:
    """Gives both snapshots their GPU settings, where those change."""
    after = journal.after
    if after.choices and CHOICE in after.choices:
        after.gpu_settings = from_stored(GpuState, after.choices.pop(CHOICE))
        after.choices = after.choices if any(after.choices.values()) else None
    elif after.gpu_settings and earlier:  # a rollback
        if not earlier.is_rollback and earlier.after.gpu_settings:
            moves.leave_later_changes(session.ledger, after.gpu_settings, earlier.after.gpu_settings.gpus)
        after.gpu_settings = moves.plan_move(session.ledger, after.gpu_settings, journal.reloads)
    if goal := after.gpu_settings:
        journal.before.gpu_settings = GpuState(changes_mig=goal.changes_mig)
        if goal.changes_mig and journal.scheduler == "kubernetes" and not policy.evict_daemonsets:
            raise Refusal(
                "Kubernetes' device plugin has to start again for a new MIG layout, and no drain ends it.",
                "Set gpufleet_upgrade_evict_daemonsets: true.",
            )
        if goal.needs_reboot and not policy.allow_reboot:
            raise Refusal("This node needs a reboot for its new ECC or MIG mode.", policy.reboot_fix)


def give_up(session: Session, journal: Journal) -> None:
    """At the start of the way back."""
    if journal.before.gpu_settings:
        moves.keep_for_boot(session.ledger, journal.before.gpu_settings)


def put_on(session: Session, journal: Journal, policy: Policy, boot_id: str) -> bool:
    """Returns whether they are in force. If not, a reboot is due."""
    goal, start = journal.goal.gpu_settings, journal.before.gpu_settings
    if not goal or not start:
        return True

    def choose(gpus: Sequence[Gpu]) -> Targets:
        targets = moves.targets_of(goal, gpus)
        if not journal.undoing:
            moves.note_start(session.ledger, start, gpus, targets)
            goal.gpus = targets
        if journal.baseline.settings:  # a later reload must not restore what is replaced here
            journal.baseline.settings = [_without(row, targets.get(row.uuid, {})) for row in journal.baseline.settings]
        journal.save()
        return targets

    waiting = converge(session.ledger, choose, is_drained=True, forget=goal.not_kept)
    session.ledger.save()
    if waiting and goal.rebooted_from not in ("", boot_id):
        raise Refusal(f"{waiting} A reboot has not helped.", "Read the NVRM lines of `dmesg`.")
    if waiting and not policy.allow_reboot:
        raise Refusal(waiting, policy.reboot_fix)
    goal.rebooted_from = boot_id if waiting else ""
    return not waiting


def _without(row: SavedGpu, replaced: dict[str, str]) -> SavedGpu:
    values = {name: value for name, value in row.values.items() if name not in replaced}
    return replace(row, values=values, layout=None if MIG in replaced else row.layout)


def settings_in_force(journal: Journal) -> list[SavedGpu]:
    """Those that were restored, and the compute modes that were set. The checks open a GPU that prohibits all work."""
    gpus = journal.goal.gpu_settings.gpus if journal.goal.gpu_settings else {}
    modes = [SavedGpu(uuid, "", {COMPUTE_MODE: row[COMPUTE_MODE]}) for uuid, row in gpus.items() if COMPUTE_MODE in row]
    return [*(journal.baseline.settings or ()), *modes]
