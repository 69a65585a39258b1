"""One CUDA, cuDNN and framework release for a group of hosts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from .._catalog.catalog import Catalog
from .._errors import Refusal
from .._formats.lockfile import LockedStack, LockedToolkit, Release
from .._options.parsing import AUTO, NONE
from .._options.requested_stack import RequestedStack
from .._probe.model import Host
from .._version import agree, numbers, series
from .available import CatalogVersions, newest_match
from .hardware import Target, find_targets
from .installed import with_installed_only
from .locked import SAME_STACK, locked_frameworks, pinned, require_frameworks
from .stack import Stack, resolve, supported_system

Offers = Mapping[str, Sequence[str]]  # by part, the releases that a host can get from packages
_LAST_UPDATE = 9  # a higher third number is that of a build, which no repository knows a toolkit by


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


@dataclass(frozen=True)
class _SharedVersions(CatalogVersions):
    """What all the hosts can get, or else what any can. For a part that none has told, what the catalog expects."""

    offers: Sequence[Offers] = ()

    def _shared(self, part: str) -> list[str]:
        offered = [set(row[part]) for row in self.offers if row.get(part)]
        return sorted(set.intersection(*offered) or set.union(*offered)) if offered else []

    def toolkit_versions(self) -> list[str]:
        return self._shared("cuda") or super().toolkit_versions()

    def cudnn_versions(self, cuda_major: int) -> list[str]:
        return self._shared(f"cudnn-{cuda_major}") or super().cudnn_versions(cuda_major)


def choose_same_stack(members: Sequence[Member], offers: Sequence[Offers] = ()) -> list[LockedStack]:
    """The entry of each member. Of the stacks that fit all, it is the one that is installed most, then the newest."""
    with suppress(Refusal):  # each host's own plan then names what its repository lacks
        if offers:
            return _choose(members, offers)
    return _choose(members, ())


def is_installed_somewhere(entry: LockedStack, members: Sequence[Member]) -> bool:
    """Whether a host has each of its parts. Then no repository is asked which releases there are."""
    toolkits, copies = _installed_releases(members)
    parts = [pair for row in entry.toolkits for pair in ((row.cuda, toolkits), (row.cudnn, copies))]
    return all(any(agree(release.version, version) for version in have) for release, have in parts if release)


def _installed_releases(members: Sequence[Member]) -> tuple[set[str], set[str]]:
    hosts = [with_installed_only(row.host, row.requested.prefixes) for row in members]
    toolkits = {_toolkit_release(row.version, row.method) for host in hosts for row in host.toolkits if row.version}
    return toolkits, {row.version for host in hosts for row in host.cudnn if row.version}


def _toolkit_release(version: str, method: str | None) -> str:
    return version if method == "package" or numbers(version)[2:] <= (_LAST_UPDATE,) else series(version)


def _plan(member: Member, offers: Sequence[Offers]) -> Stack:
    def shared() -> _SharedVersions:
        return _SharedVersions(supported_system(member.host.system), member.catalog, offers=offers)

    return resolve(member.host, member.requested, member.catalog, shared if offers else None)


def _choose(members: Sequence[Member], offers: Sequence[Offers]) -> list[LockedStack]:
    capabilities = sorted(
        {target.generation.capability for row in members for target in row.targets} - {""}, key=numbers
    )
    # Each member proposes what it would take alone, and what it would take if it had all the group's GPUs.
    plans = [_plan(row, offers) for row in members]
    for row in members:
        requested = replace(row.requested, assume_gpus=tuple(capabilities), manage=("toolkit", "cudnn"))
        plans.append(_plan(replace(row, host=replace(row.host, gpus=()), requested=requested), offers))
    installed = _installed_releases(members)
    proposals = {repr(proposal): proposal for plan in plans if (proposal := _proposal(plan, *installed))}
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


def _proposal(plan: Stack, toolkits: set[str], copies: set[str]) -> LockedStack | None:
    """Where the plan names only a series, it gets the release that a host has."""
    if not plan.toolkits and not plan.frameworks:
        return None

    def release(version: str, installed: set[str]) -> Release:
        return Release((len(numbers(version)) == 2 and newest_match(installed, version)) or version)

    rows = tuple(
        LockedToolkit(
            release(_toolkit_release(toolkit.version, toolkit.method), toolkits) if toolkit else None,
            release(cudnn.version, copies) if cudnn else None,
        )
        for toolkit, cudnn in plan.toolkits
    )
    return LockedStack(driver=Release(AUTO), toolkits=rows, frameworks=locked_frameworks(plan))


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
