"""The interface through which every workflow sees a component. `_stack/components.py` lists the components."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .._options.requested_stack import RequestedStack
from .._options.tables.add_ons import ADD_ONS
from .._plan.stack import Stack
from .._probe.model import Cudnn, Toolkit
from .session import Session

if TYPE_CHECKING:
    from .._formats.lockfile import LockedStack, Release
    from .bundling import BundleContents, BundleRequest

Step = dict[str, Any]  # the options of one call of a component's module


class Difference(NamedTuple):
    kind: str  # one of those in plugin_utils/_report/drift_model.py
    message: str
    fix: str = "To change that, run the playbook gpufleet.nvidia.provision."


@dataclass
class Plan:
    """What the dry run of a whole stack knows, as it goes from one component to the next."""

    requested: RequestedStack
    stack: Stack  # what the planner chose
    absent: Collection[str]  # the components that are to be removed
    skipped_because: str | None  # a component that serves this host anyway clears it
    reboot_required: bool | None = False
    steps: dict[str, list[Step]] = field(default_factory=dict)  # of the components so far
    removed: list[Toolkit | Cudnn] = field(default_factory=list)  # what those steps take off the host


class Component(ABC):
    name: str  # its key among a plan's steps

    @abstractmethod
    def provision(self, session: Session) -> None:
        """Does the work of the component's own module, whose options are `session.params`."""

    def requested_state(self, params: Mapping[str, Any]) -> str | None:
        """Reads `present` or `absent` from the options of nvidia_stack_info. None leaves it out of the plan."""
        return params[f"{self.name}_state"] if self.name in params["manage"] else None

    @abstractmethod
    def plan(self, session: Session, plan: Plan) -> list[Step]:
        """Runs the install dry, and returns the calls of its module that have work to do."""

    @abstractmethod
    def plan_removal(self, session: Session, plan: Plan) -> list[Step]:
        """Does the same for the state `absent`."""

    @abstractmethod
    def bundle(self, contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
        """Adds to a bundle what a host needs to install its part of `stack`."""

    def bundle_also(self, request: BundleRequest, present: bool) -> Iterable[BundleRequest]:
        """Further requests that a bundle should serve if it can. With `present`, for what the host has now too."""
        return ()

    def plan_upgrade(self, session: Session, requested: RequestedStack, stack: Stack, moved: Stack) -> dict[str, Any]:
        """Runs dry what packages can bring of `stack`, and adds that to `moved`.

        Returns its choices for the journal, under a key of its own. An empty value means nothing to do.
        """
        return {}

    def finish_upgrade(self, session: Session, choices: Mapping[str, Any]) -> None:
        """Sets up what the packages do not, once they are switched. `choices` are those in the journal."""
        return

    def lock(self, session: Session, stack: Stack) -> dict[str, Release]:
        """For an add-on that is on: its exact versions by name, which a lockfile keeps under `add_ons`."""
        return {}

    def drift(
        self, options: Mapping[str, Any], facts: Mapping[str, Any], locked: LockedStack | None
    ) -> Iterable[Difference]:
        """For an add-on that is on or is to be removed: where the facts differ from its options. On the controller.

        `options` also has `cuda_versions`, those of the toolkits that are asked for by number.
        """
        return ()

    def prepare_uninstall(self, session: Session, theirs: Collection[str]) -> None:
        """Runs before any package is removed. `theirs` are packages that someone else installed, and that go too."""
        return

    @abstractmethod
    def uninstall(self, session: Session, theirs: Collection[str]) -> None:
        """Removes all of it that this collection installed."""


class AddOnComponent(Component):
    """One that has a row in ADD_ONS. Every run imports its class, so that imports the rest only on use."""

    def options(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Its own, among those of nvidia_stack_info or nvidia_upgrade. Empty where it is off."""
        return params.get(ADD_ONS[self.name].option) or {}

    def requested_state(self, params: Mapping[str, Any]) -> str | None:
        return options.get("state", "present") if (options := self.options(params)) else None

    def plan_removal(self, session: Session, plan: Plan) -> list[Step]:
        return self.plan(session, plan)  # its options carry the state

    def bundle(self, contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
        return

    def step(self, session: Session, summary: str, **chosen: Any) -> Step:
        """A call of its module with its options, and with what the plan has `chosen`. `plan` prints the summary."""
        table = ADD_ONS[self.name].table
        options = {name: value for name, value in self.options(session.params).items() if not table[name].secret}
        return {"state": "present", **options, **chosen, "summary": summary}


def step_if_pending(session: Session, work: Callable[[], object], **options: Any) -> list[Step]:
    """Runs `work` dry. There is a step if that would change the host, or if it returns a task such as a reboot."""
    before = session.ledger.mark()
    left_to_do = work()
    return [options] if left_to_do or before != session.ledger.mark() else []


def removal_if_pending(
    session: Session, plan: Plan, remove: Callable[[], Iterable[Toolkit | Cudnn]], **options: Any
) -> list[Step]:
    """Runs `remove` dry, and notes in the plan what it takes off the host."""
    return step_if_pending(session, lambda: plan.removed.extend(remove()), **options)
