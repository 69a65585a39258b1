"""DCGM, as the workflows see it. Most hosts have none, so the rest is imported only on use."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._options.parsing import AUTO, read_switch
from .._options.requested_stack import RequestedStack
from .._plan.stack import Stack
from .._session.component import AddOnComponent, Difference, Plan, Step
from .._session.session import Session

if TYPE_CHECKING:
    from .._formats.lockfile import LockedStack, Release
    from .._session.bundling import BundleContents, BundleRequest


class DcgmComponent(AddOnComponent):
    name = "dcgm"

    def provision(self, session: Session) -> None:
        from .workflows import converge

        converge(session, session.params)

    def plan(self, session: Session, plan: Plan) -> list[Step]:
        from .workflows import converge, driver_of, versions

        options, before = self.options(session.params), session.ledger.mark()
        is_wanted = options["state"] == "present"
        if is_wanted and "driver" in plan.absent:
            return []
        chosen = versions(options, session.locked if is_wanted else None)
        chosen["driver_version"] = driver_of(plan.stack) if plan.steps["driver"] else AUTO
        summary = converge(session, {**options, **chosen})
        if summary and is_wanted:
            plan.skipped_because = None
        return [self.step(session, summary, **chosen)] if session.ledger.mark() != before else []

    def bundle(self, contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
        if read_switch("gpufleet_dcgm", request.variables.get("gpufleet_dcgm")):
            from .workflows import add_to_bundle

            add_to_bundle(contents, request, stack)

    def bundle_also(self, request: BundleRequest, present: bool) -> Iterable[BundleRequest]:
        from .workflows import present_requests

        return present_requests(request) if present else ()

    def plan_upgrade(self, session: Session, requested: RequestedStack, stack: Stack, moved: Stack) -> dict[str, Any]:
        if self.requested_state(session.params) != "present":
            return {}
        from .workflows import plan_upgrade

        return {self.name: plan_upgrade(session, self.options(session.params), stack)}

    def lock(self, session: Session, stack: Stack) -> dict[str, Release]:
        from .workflows import describe

        return describe(session, self.options(session.params), stack)

    def drift(
        self, options: Mapping[str, Any], facts: Mapping[str, Any], locked: LockedStack | None
    ) -> Iterable[Difference]:
        from .workflows import differences

        return differences(options, facts, locked)

    def uninstall(self, session: Session, theirs: Collection[str]) -> None:
        from .workflows import remove_all

        remove_all(session)
