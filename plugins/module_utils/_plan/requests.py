"""From a choice of toolkit or cuDNN and a package index to the packages to ask for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .._catalog import packages as names
from .._catalog.systems import OperatingSystem
from .._errors import Refusal
from .._probe.model import Package
from .._version import agree, numbers, series, upstream
from .cudnn_choice import CudnnChoice
from .transaction import Available, Request


@dataclass(frozen=True)
class Build:
    """One version of a package in the index."""

    name: str
    version: str
    floors: Mapping[str, str]  # the lowest version of each dependency that has one


def toolkit_versions(index: Iterable[Available]) -> list[str]:
    return [upstream(row.version) for row in index if re.fullmatch(r"cuda-toolkit-[0-9]+-[0-9]+", row.name)]


def toolkit_request(index: Iterable[Available], version: str, metas: Sequence[str] = ()) -> Request:
    """The whole toolkit, unless `metas` names some of its meta packages."""
    rows = [row for row in index if agree(upstream(row.version), version)]
    install: dict[str, str | None] = {}
    for name in metas or [names.toolkit_package(series(version))]:
        install[name] = next((row.version for row in rows if row.name == name), None)
        if install[name] is None:
            raise Refusal(f"The repository has no {name} of CUDA {version}.", "Choose another version or method.")
    return Request(install)


def release_pins(builds: Sequence[Build], metas: Iterable[str], version: str) -> dict[str, str]:
    """The build of each package in a release. Only the meta packages' >= dependencies tell which that is."""
    pins: dict[str, str] = {}
    floors: dict[str, tuple[int, ...]] = {}
    waiting = [(name, version) for name in metas]
    while waiting:
        name, text = waiting.pop()
        floor = numbers(upstream(text))
        fitting = [row for row in builds if row.name == name and numbers(upstream(row.version)) >= floor]
        if fitting and floor > floors.get(name, ()):
            build = min(fitting, key=lambda row: numbers(upstream(row.version)))
            pins[name], floors[name] = build.version, floor
            waiting += build.floors.items()
    return pins


def extras_request(
    builds: Sequence[Build], system: OperatingSystem, version: str, components: Sequence[str]
) -> Request:
    """What the components' meta packages leave out, as far as the index has it. Of this release, where that shows."""
    pins = release_pins(builds, names.toolkit_packages(system, series(version)).values(), version)
    offered = {row.name for row in builds}
    extras = names.toolkit_extras(system, series(version), components)
    return Request({name: pins.get(name) for name in extras if name in offered})


def pinned(request: Request, pins: Mapping[str, str], have: set[str]) -> Request:
    """Installed packages are named one by one, as >= dependencies would leave those of a later release in place."""
    present = {name: version for name, version in pins.items() if name in have}
    return Request({**present, **request.install}, pins=pins, moves_held=bool(present))


def cudnn_versions(index: Iterable[Available], cuda_major: int) -> list[str]:
    runtimes = (names.cudnn_runtime(row.name, row.version) for row in index)
    return [found[0] for found in runtimes if found and found[1] == cuda_major]


def cudnn_runtime_version(rows: Iterable[Available | Package], choice: CudnnChoice) -> str | None:
    """The full package version of a choice."""
    for row in rows:
        found = names.cudnn_runtime(row.name, row.version)
        if found and found[1] == choice.cuda_major and agree(found[0], choice.version):
            return row.version
    return None


def cudnn_request(
    index: Iterable[Available], version: str, groups: dict[str, list[str]], components: Iterable[str], have: set[str]
) -> Request:
    """Every part at one version, those already installed included, or the resolver cannot move any."""
    offered = {row.name for row in index if row.version == version}
    wanted = [name for part in components for name in groups[part] if name == groups[part][0] or name in offered]
    present = [name for group in groups.values() for name in group if name in have]
    gone = tuple(name for name in present if name not in offered and name not in wanted)
    install = {name: version for name in (*wanted, *present) if name not in gone}
    pins = {name: version for group in groups.values() for name in group if name in offered}  # static needs headers
    return Request(install, remove=gone, pins={**pins, **install}, moves_held=True)
