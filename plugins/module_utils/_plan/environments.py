"""An environment keeps the framework build that it has, for as long as its requirements allow that."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from .._catalog.frameworks import releases_of
from .._options.requested_stack import RequestedFramework, RequestedStack
from .._probe.environments import Build
from .._version import agree


def with_installed_builds(requested: RequestedStack, builds_in: Callable[[str], Iterable[Build]]) -> RequestedStack:
    """So a newer catalog rebuilds nothing, and hosts that share a path do not replace each other's build."""

    def kept(wanted: RequestedFramework) -> RequestedFramework:
        for build in builds_in(wanted.environment) if wanted.environment and not wanted.newer else ():
            keys = tuple(row.key for row in releases_of(wanted.name) if row.label == build.release)
            if build.name == wanted.name and set(keys) & set(wanted.releases) and agree(build.cuda, wanted.cuda or ""):
                return replace(wanted, text=f"the installed {build}", releases=keys, cuda=build.cuda)
        return wanted

    return requested if requested.locked_by else replace(requested, frameworks=tuple(map(kept, requested.frameworks)))
