"""The virtual environments, as the workflows see them. Most hosts have none, so the rest is imported only on use."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._options.requested_stack import RequestedStack
from .._plan.stack import Stack
from .._probe.recorded import ENVIRONMENT_IN
from .._session.component import AddOnComponent, Difference, Plan, Step
from .._session.session import Session

if TYPE_CHECKING:
    from .._formats.lockfile import LockedStack, Release
    from .._session.bundling import BundleContents, BundleRequest


class EnvironmentsComponent(AddOnComponent):
    name = "environments"

    def provision(self, session: Session) -> None:
        from .workflows import provision

        provision(session)

    def plan(self, session: Session, plan: Plan) -> list[Step]:
        from .workflows import plan_environments

        summary, targets = plan_environments(session, plan, self.options(session.params))
        return [self.step(session, summary, targets=targets)] if summary else []

    def bundle(self, contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
        if request.variables.get("gpufleet_environments"):
            from .workflows import bundle

            bundle(contents, request, stack)

    def plan_upgrade(self, session: Session, requested: RequestedStack, stack: Stack, moved: Stack) -> dict[str, Any]:
        """The builds have bounded the driver, and the checks include them. Other nodes may share an environment."""
        if options := self.options(session.params):
            from .workflows import warn_of_outdated

            warn_of_outdated(session, stack, options)
        return {}

    def lock(self, session: Session, stack: Stack) -> dict[str, Release]:
        from .workflows import lock

        return lock(session, stack, self.options(session.params))

    def drift(
        self, options: Mapping[str, Any], facts: Mapping[str, Any], locked: LockedStack | None
    ) -> Iterable[Difference]:
        from .._options.environments import read_environments
        from .drift import differences

        found = {row["path"]: row for row in (facts.get("record") or {}).get("environments", ())}
        asked = read_environments(options["environments"], options["state"])
        return differences(asked, found, bool(facts["gpus"]), locked)

    def uninstall(self, session: Session, theirs: Collection[str]) -> None:
        if any(name.startswith(ENVIRONMENT_IN) for name in session.ledger.record.in_use):
            from .workflows import remove_all

            remove_all(session)
