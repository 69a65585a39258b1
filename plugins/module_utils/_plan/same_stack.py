"""One CUDA, cuDNN and framework release for a group of hosts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._catalog.catalog import Catalog
from .._errors import Refusal
from .._formats.lockfile import LockedStack, LockedToolkit, Release
from .._options.parsing import AUTO, NONE
from .._options.requested_stack import RequestedStack
from .._probe.model import Host
from .._version import numbers, series
from .hardware import Target, find_targets
from .locked import SAME_STACK, locked_frameworks, pinned, require_frameworks
from .stack import Stack, resolve


@dataclass
class Member:
    """The hosts of a group that have the same GPUs, software and variables."""

    names: list[str]
    host: Host
    requested: RequestedStack
    catalog: Catalog

    @property
    def targets(self) -> tuple[Target, ...]:
        return find_targets(self.host, self.requested.assume_gpus, self.catalog, [])


def choose_same_stack(members: Sequence[Member]) -> list[LockedStack]:
    """The entry of each member. Of the stacks that fit all, it is the one that is installed most, then the newest."""
    capabilities = sorted(
        {target.generation.capability for row in members for target in row.targets} - {""}, key=numbers
    )
    # Each member proposes what it would take alone, and what it would take if it had all the group's GPUs.
    plans = [resolve(row.host, row.requested, row.catalog) for row in members]
    for row in members:
        requested = replace(row.requested, assume_gpus=tuple(capabilities), manage=("toolkit", "cudnn"))
        plans.append(resolve(replace(row.host, gpus=()), requested, row.catalog))
    proposals = {repr(proposal): proposal for plan in plans if (proposal := _proposal(plan))}
    if not proposals and not any(plan.conflict for plan in plans):
        return [LockedStack(driver=Release(AUTO)) for __ in members]

    fitting, objections = [], []
    for proposal in sorted(proposals.values(), key=_newness, reverse=True):
        entries = [
            replace(proposal, builds_for=None if row.targets else next(iter(capabilities), None)) for row in members
        ]
        try:
            fitting.append((sum(map(_installed_parts, members, entries)), entries))
        except Refusal as objection:
            objections.append(objection)
    if not fitting:
        causes = [plan.conflict for plan in plans if plan.conflict]
        raise Refusal(
            f"No one stack fits all its hosts. {[*causes, *objections][0].cause}",
            "Give its hosts the same versions in their variables, or split it into two groups.",
        )
    return max(fitting, key=lambda pair: pair[0])[1]


def _proposal(plan: Stack) -> LockedStack | None:
    if not plan.toolkits and not plan.frameworks:
        return None
    rows = []
    for toolkit, cudnn in plan.toolkits:
        # For a framework every host takes the nearest cuDNN that its repository has, which the catalog cannot tell.
        is_open = cudnn and toolkit and toolkit.requested.framework_cudnn and not (cudnn.installed or cudnn.named)
        release = Release(AUTO if is_open else cudnn.version) if cudnn else None
        rows.append(LockedToolkit(Release(series(toolkit.version)) if toolkit else None, release))
    return LockedStack(driver=Release(AUTO), toolkits=tuple(rows), frameworks=locked_frameworks(plan))


def _newness(proposal: LockedStack) -> tuple[object, ...]:
    """One that has cuDNN comes before one without, since a host's own `none` holds anyway."""
    parts = [(row.cuda, row.cudnn) for row in proposal.toolkits]
    return (
        sum(release is not None for pair in parts for release in pair),
        [numbers(row.release) for row in proposal.frameworks],
        [numbers(release.version if release else NONE) for pair in parts for release in pair],
        repr(proposal),
    )


def _installed_parts(member: Member, entry: LockedStack) -> int:
    """How much of it these hosts have already. Refuses an entry that does not fit them."""
    requested = member.requested.on_architecture(member.host.system.architecture)
    try:
        if member.targets or entry.builds_for:
            require_frameworks(requested, entry)
        plan = resolve(member.host, replace(pinned(requested, entry), locked_by=SAME_STACK), member.catalog)
        if plan.conflict:
            raise plan.conflict
    except Refusal as refusal:
        raise Refusal(f"For {member.names[0]}: {refusal.cause}", refusal.fix) from refusal
    return len(member.names) * sum(bool(choice and choice.installed) for pair in plan.toolkits for choice in pair)
