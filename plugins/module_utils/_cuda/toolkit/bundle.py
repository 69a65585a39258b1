"""A toolkit's packages or files for a bundle, with a compiler that it supports."""

from __future__ import annotations

from dataclasses import replace

from ..._catalog import packages as names
from ..._plan import requests
from ..._plan.available import newest_match
from ..._plan.toolkit_choice import ToolkitChoice
from ..._plan.transaction import Request
from ..._session.bundling import BundleContents
from ..._version import numbers, series
from .host_compiler import newest_gcc
from .install import ensure_toolkit_files


def add_toolkit(contents: BundleContents, choice: ToolkitChoice, usual_components: tuple[str, ...]) -> None:
    if not choice.installed and choice.method == "conda":
        contents.warn(f"A bundle holds no conda packages, so CUDA {choice.version} is left out.")
    elif not choice.installed:
        version = _add_release(contents, choice, choice.requested.placement.components or usual_components)
        _add_compiler(contents, series(version))
        contents.stacks.add(f"CUDA {version}")
    if choice.compat:
        contents.gather(Request({names.compat_package(series(choice.version)): None}))


def _add_release(contents: BundleContents, choice: ToolkitChoice, components: tuple[str, ...]) -> str:
    """Returns its version, as exactly as it is known."""
    placement = choice.requested.placement
    if placement.src:
        contents.add_src(placement)
    elif choice.method == "package":
        return _add_packages(contents, choice, components)
    else:
        entry = replace(choice.requested, placement=replace(placement, prefix=contents.scratch_home))
        ensure_toolkit_files(contents.session, replace(choice, requested=entry), components, None)
    return choice.version


def _add_packages(contents: BundleContents, choice: ToolkitChoice, components: tuple[str, ...]) -> str:
    index, system = contents.collector.index("nvidia"), contents.session.system
    version = newest_match(requests.toolkit_versions(index), choice.version) or choice.version
    roots = requests.toolkit_request(index, version, names.toolkit_metas(system, series(version), components))
    builds = contents.collector.builds(names.series_suffix(series(version)))
    request = Request({**roots.install, **requests.extras_request(builds, system, version, components).install})
    if len(numbers(choice.requested.version)) > 2:
        metas = names.toolkit_packages(system, series(version))
        request = requests.pinned(request, requests.release_pins(builds, metas.values(), version), set())
    contents.gather(request)
    # Hosts learn from this one which toolkits there are.
    contents.collector.carry(requests.toolkit_request(index, version).install)
    return version


def _add_compiler(contents: BundleContents, cuda: str) -> None:
    system, limit = contents.session.system, newest_gcc(contents.session, cuda)
    older = contents.available(f"g++-{number}" for number in range(limit, 4, -1))
    contents.gather_if_available([system.cxx_package, *(older[:1] if limit < (system.gcc or 99) else ())])
