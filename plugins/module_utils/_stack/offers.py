"""What a host's repositories offer, for the choice of a gpufleet_same_stack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .._options.parsing import AUTO
from .._options.requested_stack import PLANNED_TOGETHER, RequestedStack
from .._plan.stack import resolve
from .._session.planning import IndexVersions, plan_stack
from .._session.session import Session
from .._version import agree, major, numbers


def describe_offers(session: Session, requested: RequestedStack) -> None:
    """Returns `offers`. It has only the parts that this host would get from packages."""
    index, catalog = IndexVersions(session, session.host.packages), session.catalog
    offers = session.result["offers"] = {}
    # A named driver counts before upgrade has installed it.
    requested = replace(requested, allow_replace=bool(numbers(requested.driver)))
    offers["drivers"] = list(dict.fromkeys(_drivers(session, requested, index)))
    pairs = resolve(session.host, replace(requested, manage=PLANNED_TOGETHER), catalog).toolkits
    if any(toolkit and not toolkit.installed and toolkit.method == "package" for toolkit, __ in pairs):
        offers["cuda"] = index.toolkit_versions()
    if any(cudnn and not cudnn.installed and cudnn.method == "package" for __, cudnn in pairs):
        for cuda_major in {major(row.version) for row in catalog.toolkits}:
            offers[f"cudnn-{cuda_major}"] = index.cudnn_versions(cuda_major)


def _drivers(session: Session, requested: RequestedStack, index: IndexVersions) -> Iterator[str]:
    """Every release that the request allows, the usual choice first. None is older than an installed one that fits."""
    usual = plan_stack(session, requested).driver
    if not usual or usual.source not in ("nvidia", "distro") or requested.driver_src:
        return
    if usual.installed and requested.driver == AUTO:
        return
    if usual.installed:
        session.installer.staged.shield_driver = False
    choices = [usual]
    for row in session.catalog.drivers if requested.driver == AUTO else ():
        on_branch = replace(requested, driver=str(row.branch), manage=("driver",))
        if resolve(session.host, on_branch, session.catalog).driver:
            choices += filter(None, [resolve(session.host, on_branch, session.catalog, lambda: index).driver])
    oldest = numbers(usual.version) if usual.installed else ()
    for choice in choices:
        releases = sorted({choice.version, *index.driver_versions(choice.kind)}, key=numbers, reverse=True)
        yield from (release for release in releases if agree(release, requested.driver) and numbers(release) >= oldest)
