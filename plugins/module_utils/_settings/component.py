"""The GPU settings, as the workflows see them. Most hosts have none, so the rest is imported only on use."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from .._errors import Refusal
from .._options.requested_stack import RequestedStack
from .._options.tables.add_ons import ADD_ONS
from .._plan.stack import Stack
from .._session.component import AddOnComponent, Difference, Plan, Step, step_if_pending
from .._session.session import Session

if TYPE_CHECKING:
    from .._formats.lockfile import LockedStack

CHOICE = "gpu_settings"  # its key among an upgrade's choices
_NO_DRIVER = (
    "The GPU settings need a driver that runs.",
    "Run the playbook gpufleet.nvidia.provision, and reboot if it says so. Then run again.",
)


class GpuSettingsComponent(AddOnComponent):
    name = "settings"

    def provision(self, session: Session) -> None:
        waiting = _converge(session, session.params)
        next_step = (
            waiting and f"{waiting} Reboot this host, or run the playbook upgrade with gpufleet_allow_reboot: true."
        )
        session.ledger.warnings.extend(filter(None, [next_step]))
        session.result.update(reboot_required=bool(waiting), skipped_because=_why_not_here(session))

    def plan(self, session: Session, plan: Plan) -> list[Step]:
        options = self.options(session.params)
        if options["state"] == "present" and "driver" in plan.absent:
            return []
        if options["state"] == "present" and not _why_not_here(session):
            plan.skipped_because = None
            if not _driver_runs(session) and "driver" in plan.requested.manage and not plan.steps["driver"]:
                raise Refusal(*_NO_DRIVER)
            if plan.reboot_required:
                session.ledger.warnings.append("The GPU settings wait for the driver. Run again after the reboot.")

        def work() -> str | None:
            if waiting := _converge(session, options):
                plan.reboot_required = True
                session.ledger.warnings.append(waiting)
            return waiting

        if not step_if_pending(session, work):
            return []
        if options["state"] == "absent":
            return [self.step(session, "are taken back")]
        asked = [name.replace("_", " ") for name in ADD_ONS[self.name].asked_by if options[name] not in (None, "")]
        return [self.step(session, ", ".join(asked))]

    def plan_upgrade(self, session: Session, requested: RequestedStack, stack: Stack, moved: Stack) -> dict[str, Any]:
        if self.requested_state(session.params) != "present" or _why_not_here(session):
            return {}
        from .gpu_state import GpuState
        from .moves import plan_move

        driver_comes = bool(stack.driver and not (stack.driver.installed and _driver_runs(session)))
        goal = plan_move(session.ledger, GpuState(request=self.options(session.params)), driver_comes)
        return {CHOICE: asdict(goal)} if goal else {}

    def drift(
        self, options: Mapping[str, Any], facts: Mapping[str, Any], locked: LockedStack | None
    ) -> Iterable[Difference]:
        from .drift import settings_drift

        return settings_drift(options, facts)

    def uninstall(self, session: Session, theirs: Collection[str]) -> None:
        if waiting := _take_back(session, is_drained=True):
            session.ledger.warnings.append(waiting)


def _why_not_here(session: Session) -> str | None:
    has_own = any(gpu.kernel_driver != "vfio-pci" for gpu in session.host.gpus)
    return None if has_own else "No NVIDIA GPU."


def _driver_runs(session: Session) -> bool:
    return session.host.driver.state == "ready"


def _take_back(session: Session, is_drained: bool) -> str | None:
    from .kept import PATH, RECORD_NAME

    if RECORD_NAME not in session.ledger.record.in_use and not session.machine.exists(PATH):
        return None
    from .converge import take_back

    return take_back(session.ledger, is_drained)


def _converge(session: Session, options: Mapping[str, Any]) -> str | None:
    from .._options.gpu_settings import read_rules
    from .converge import converge
    from .targets import find_targets

    ledger, rules = session.ledger, read_rules(options) if options["state"] == "present" else []
    if options["state"] == "present" and (not rules or _why_not_here(session)):
        return None
    if not session.privileged:
        raise Refusal("GPU settings need root.", "Set become: true.")
    if options["state"] == "absent":
        return _take_back(session, is_drained=False)
    if not _driver_runs(session):
        if not ledger.dry:
            raise Refusal(*_NO_DRIVER)
        ledger.changes.append("set the GPUs once the driver runs and tells their limits")
        return None
    return converge(ledger, lambda gpus: find_targets(rules, gpus))
