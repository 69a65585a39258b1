"""Slurm's gres.conf, as the workflows see it. Most hosts have none, so the rest is imported only on use."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from .._formats.install_record import SLURM_GRES
from .._options.requested_stack import RequestedStack
from .._plan.stack import Stack
from .._session.component import AddOnComponent, Difference, Plan, Step, step_if_pending
from .._session.session import Session

if TYPE_CHECKING:
    from .._formats.lockfile import LockedStack


class GresComponent(AddOnComponent):
    name = "gres"

    def provision(self, session: Session) -> None:
        from .steps import Gres, when_gpus_answer, why_not_here

        params, step, handed = session.params, session.params["step"], session.params["handed"] or {}
        session.result.update(gres=None, handed=None, skipped_because=None, restart_required=[])
        if step == "write":
            Gres(session, {"path": handed["path"]}).write_for(handed)
        elif step == "publish":
            Gres(session, {}).publish()
        elif step == "restart":
            Gres.as_recorded(session).take_back(handed)
        elif step == "follow":
            Gres.as_recorded(session, params).ensure({}, returning=True)
        elif params["state"] == "absent":
            Gres.as_recorded(session).remove()
        elif reason := why_not_here(session):
            session.result["skipped_because"] = reason
        else:
            gres, predicted = Gres(session, params), (params["predicted"] if session.ledger.dry else None) or {}
            work = gres.promise if predicted.get("unknown") else partial(gres.ensure, predicted.get("layouts", {}))
            when_gpus_answer(session, gres, work, driver_comes=predicted.get("driver", False))

    def plan(self, session: Session, plan: Plan) -> list[Step]:
        from .steps import Gres, when_gpus_answer, why_not_here

        options, layouts = self.options(session.params), dict(session.ledger.so_far.mig_layouts)
        if options["state"] == "absent":
            step = self.step(session, "remove its lines from gres.conf")
            return step_if_pending(session, Gres.as_recorded(session).remove, **step)
        if why_not_here(session):
            return []
        plan.skipped_because = None
        gres, driver_comes = Gres(session, options), bool(plan.steps["driver"]) and "driver" not in plan.absent
        unknown = session.ledger.so_far.mig_is_unknown
        work = gres.promise if unknown else partial(gres.plan, layouts)
        if not step_if_pending(session, partial(when_gpus_answer, session, gres, work, driver_comes)):
            return []
        summary = f"gres.conf, for Gres={gres.value}" if gres.value else "gres.conf, from the GPUs"
        return [self.step(session, summary, predicted={"layouts": layouts, "driver": driver_comes, "unknown": unknown})]

    def plan_upgrade(self, session: Session, requested: RequestedStack, stack: Stack, moved: Stack) -> dict[str, Any]:
        """It moves nothing itself. The playbook has it follow the GPUs, before the node returns."""
        if self.follows_upgrade(session) and session.host.driver.state == "ready":
            from .node import Unreadable
            from .steps import Gres

            gres = Gres.as_recorded(session, self.options(session.params))
            if session.ledger.so_far.mig_is_unknown:
                gres.require_a_place()
                session.ledger.warnings.append("The node will stay drained until slurm.conf has its new Gres=.")
                return {}
            with suppress(Unreadable):  # the upgrade's own checks tell of such a GPU
                gres.predict_return(session.ledger.so_far.mig_layouts)
        return {}

    def follows_upgrade(self, session: Session) -> bool:
        is_asked_for = self.requested_state(session.params) == "present" and bool(session.host.gpus)
        return is_asked_for or SLURM_GRES in session.ledger.record.in_use

    def drift(
        self, options: Mapping[str, Any], facts: Mapping[str, Any], locked: LockedStack | None
    ) -> Iterator[Difference]:
        from .drift import gres_drift

        return gres_drift(options, facts)

    def uninstall(self, session: Session, theirs: Collection[str]) -> None:
        """Lines on slurm_gres_host are for the playbook to remove, which finds them in the result."""
        if SLURM_GRES in session.ledger.record.in_use:
            from .steps import Gres

            gres = Gres.as_recorded(session)
            if gres.remove() and not session.ledger.dry:
                session.ledger.warnings.append(f"This node's lines stay in {gres.place}. Delete them there.")
