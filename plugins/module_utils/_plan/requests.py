"""From a choice and a package index to the packages to ask for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .._catalog import packages as names
from .._catalog.systems import OperatingSystem
from .._errors import Refusal
from .._probe.model import Package
from .._version import agree, major, numbers, series, upstream
from .cudnn_choice import CudnnChoice
from .driver_choice import DriverChoice
from .transaction import Available, Request


@dataclass(frozen=True)
class Build:
    """One version of a package in the index."""

    name: str
    version: str
    floors: Mapping[str, str]  # the lowest version of each dependency that has one


def _driver_releases(index: Iterable[Available], source: str, branch: int) -> dict[str, dict[str, str]]:
    """For each driver version of one source: its packages, with their full versions."""
    rival = "distro" if source == "nvidia" else "nvidia"
    releases: dict[str, dict[str, str]] = {}
    for row in index:
        if (
            row.origin != rival
            and names.is_driver_package(row.name, row.version)
            and major(upstream(row.version)) == branch
        ):
            releases.setdefault(upstream(row.version), {}).setdefault(row.name, row.version)
    return releases


def _whole_set(members: dict[str, str], family: str, source: str, flavour: str, branch: int) -> list[str]:
    sets = names.driver_sets(family, source, flavour, branch)
    return next((wanted for wanted in sets if all(name in members for name in wanted)), [])


def driver_versions(index: Iterable[Available], family: str, source: str, branch: int, flavour: str) -> list[str]:
    releases = _driver_releases(index, source, branch)
    return [version for version, members in releases.items() if _whole_set(members, family, source, flavour, branch)]


def driver_request(index: Iterable[Available], family: str, choice: DriverChoice, old: Sequence[Package]) -> Request:
    """`old` is the driver that this one may replace."""
    source, flavour = str(choice.source), str(choice.kernel_modules)
    members = _driver_releases(index, source, choice.branch)[choice.version]
    wanted = _whole_set(members, family, source, flavour, choice.branch)

    def carries_over(package: Package) -> bool:
        name = package.name
        if name in wanted or name not in members:
            return name in wanted
        if names.is_dkms_package(name, package.version):
            return False
        if flavour == "proprietary":
            return "open" not in name.split("-")
        return not name.startswith("cuda-drivers") and f"{name}-open" not in members

    # Named one by one: >= dependencies would leave a newer package behind, and apt downgrades none unasked.
    moved = [package.name for package in old if carries_over(package)]
    return Request(
        install={name: members[name] for name in (*wanted, *moved)},
        remove=tuple(
            package.name
            for package in old
            if package.name not in moved and names.follows_driver_version(package.name, package.version)
        ),
        # The metas depend with >=, so without pins the newest driver would arrive under an old name.
        pins=members,
        source=source,
        streams=names.dnf_streams(flavour, choice.branch),
        moves_held=bool(old),
    )


def kernel_headers(system: OperatingSystem, kernel: str, installed: Sequence[Package]) -> dict[str, str | None]:
    if system.family != "el":
        return {f"linux-headers-{kernel}": None}
    release, _, variant = kernel.partition("+")  # 5.14.0-503.el9.aarch64+64k
    version = re.sub(r"\.(x86_64|aarch64)$", "", release)
    devel = f"kernel-{variant}-devel" if variant else "kernel-devel"
    if system.release == "8" or any(package.name == f"{devel}-matched" for package in installed):
        return {devel: version}
    # Exact, since dkms would otherwise pull the newest kernel-devel-matched, and a new kernel with it.
    return {devel: version, f"{devel}-matched": version}


def header_meta_packages(installed: Sequence[Package]) -> list[str]:
    """One for each kernel meta package, so that the next kernel arrives with its headers."""
    have = {package.name for package in installed}
    images = (re.fullmatch(r"linux-image-((?!extra|unsigned)[a-z][\w.-]*)", name) for name in have)
    return sorted({f"linux-headers-{found.group(1)}" for found in images if found} - have)


def persistence_daemon(request: Request, family: str) -> list[str]:
    """Where it is a package apart. On Ubuntu it is otherwise inside the driver's own packages."""
    return [names.PERSISTENCE_DAEMON] if family != "ubuntu" or names.PERSISTENCE_DAEMON in request.pins else []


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
    return Request(install, remove=gone, pins=install, moves_held=True)
