"""NCCL and its like, as the workflows see them. Most hosts ask for none, so the rest is imported only on use."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..._options.requested_stack import RequestedStack
from ..._plan.stack import Stack
from ..._session.component import AddOnComponent, Difference, Plan, Step
from ..._session.session import Session

if TYPE_CHECKING:
    from ..._formats.lockfile import LockedStack, Release
    from ..._session.bundling import BundleContents, BundleRequest


class LibrariesComponent(AddOnComponent):
    name = "libraries"

    def provision(self, session: Session) -> None:
        from .workflows import converge

        converge(session, session.params)

    def plan(self, session: Session, plan: Plan) -> list[Step]:
        from ..._options.libraries import read_libraries
        from .workflows import converge, planned_options

        options, before = self.options(session.params), session.ledger.mark()
        read_libraries(options["libraries"])  # a mistake shows on every host
        if (planned := planned_options(session, plan, options["state"])) is None:
            return []
        summary = "; ".join(converge(session, {**options, **planned}))
        # A src may hold a credential, so the action reads the variable again.
        return [self.step(session, summary, libraries=None, **planned)] if session.ledger.mark() != before else []

    def bundle(self, contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
        if request.variables.get("cuda_libraries"):
            from .workflows import add_to_bundle

            add_to_bundle(contents, request, stack)

    def bundle_also(self, request: BundleRequest, present: bool) -> Iterable[BundleRequest]:
        from .workflows import present_requests

        return present_requests(request) if present else ()

    def plan_upgrade(self, session: Session, requested: RequestedStack, stack: Stack, moved: Stack) -> dict[str, Any]:
        if self.requested_state(session.params) != "present":
            return {}
        from .workflows import plan_upgrade

        return {self.name: plan_upgrade(session, self.options(session.params)["libraries"], stack, moved)}

    def finish_upgrade(self, session: Session, choices: Mapping[str, Any]) -> None:
        if choices.get(self.name):
            session.ledger.run("ldconfig")

    def lock(self, session: Session, stack: Stack) -> dict[str, Release]:
        from .workflows import describe

        return dict(sorted(dict(describe(session, self.options(session.params)["libraries"], stack)).items()))

    def drift(
        self, options: Mapping[str, Any], facts: Mapping[str, Any], locked: LockedStack | None
    ) -> Iterable[Difference]:
        from .workflows import differences

        return differences(options, facts, locked)

    def uninstall(self, session: Session, theirs: Collection[str]) -> None:
        from .install import remove_libraries

        remove_libraries(session, ())
