"""What one environment is to hold on this host: the user's requirements, with what a plan and a lockfile chose."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from .._errors import Refusal
from .._formats.lockfile import LockedStack, Release
from .._options.environments import RequestedEnvironment
from .._options.requested_stack import RequestedFramework
from .._plan.locked import LOCK_AGAIN
from .._plan.stack import Stack
from .._probe.environments import PIN, Build

NAME = "environments"  # of the component


@dataclass(frozen=True)
class Framework:
    build: Build
    requirements: tuple[str, ...]  # that install it, its own first. None for a release past the catalog
    is_default: bool  # the build that PyPI has, whose version does not name its CUDA


@dataclass(frozen=True)
class Target:
    """A step of a plan carries this, and so it holds no credentials."""

    frameworks: tuple[Framework, ...] = ()
    pins: tuple[str, ...] = ()  # every package, where the versions are given
    python: str | None = None  # the version that the pins are for
    replaces: str | None = None  # the generation that the plan saw, empty for none

    @property
    def builds(self) -> tuple[Build, ...]:
        return tuple(row.build for row in self.frameworks)

    @property
    def packages(self) -> dict[str, str]:
        return {name: version for name, __, version in (pin.partition("==") for pin in self.pins)}


def digest_of(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:16]


def choose_target(
    wanted: RequestedEnvironment,
    frameworks: Iterable[RequestedFramework],
    stack: Stack,
    architecture: str | None,
    locked: LockedStack | None,
) -> Target | None:
    """None where it needs a build, and the host has no GPU to choose one for. `locked` is a lockfile's entry."""
    choices = [choice for choice in stack.frameworks if choice.requested.environment == wanted.path]
    asked = (row for row in frameworks if not row.architectures or architecture in row.architectures)
    if not choices and any(row.environment == wanted.path for row in asked):
        return None
    planned = tuple(
        Framework(
            Build(choice.release.name, choice.version, choice.build.cuda),
            choice.pip_requirements,
            architecture == "x86_64" and choice.build == choice.release.builds[0],
        )
        for choice in sorted(choices, key=lambda choice: choice.release.name)
    )
    release = locked_release(wanted, locked)
    return Target(planned, release.components, release.version) if release else Target(planned)


def locked_release(wanted: RequestedEnvironment, locked: LockedStack | None) -> Release | None:
    """The entry of gpufleet_same_stack has no kind, and names no packages."""
    if not locked or not locked.kind:
        return None
    release = locked.add_ons.get(NAME, {}).get(wanted.path)
    if not release or release.sha256 != wanted.digest:
        cause = "has other requirements than it was locked with" if release else "is not in the lockfile"
        raise Refusal(f"The environment {wanted.path} {cause}.", f"To lock it, {LOCK_AGAIN}.")
    if not all(map(PIN.fullmatch, release.components)):
        raise Refusal(
            f"The lockfile has a package for {wanted.path} that is not name==version.", "Restore it from Git."
        )
    return release
