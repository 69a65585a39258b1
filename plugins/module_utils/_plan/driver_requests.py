"""From a choice of driver and a package index to the packages to ask for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from .._catalog import driver_sets as sets
from .._catalog import kernel_names
from .._catalog import packages as names
from .._catalog.systems import OperatingSystem
from .._errors import Refusal
from .._probe.model import Package
from .._version import kernel_order, major, upstream
from .available import NVLINK5, DriverKind
from .driver_choice import DriverChoice
from .transaction import Available, Request

Index = Iterable[Available]
Members = dict[str, str]  # the packages of one driver version, with their full versions


def _releases(index: Index, source: str, branch: int) -> dict[str, Members]:
    rival = "nvidia" if source == "distro" else "distro"
    releases: dict[str, Members] = {}
    for row in (row for row in index if row.origin != rival):
        if names.is_driver_package(row.name, row.version) and major(upstream(row.version)) == branch:
            releases.setdefault(upstream(row.version), {}).setdefault(row.name, row.version)
    return releases


def _has_desktop_line(installed: Iterable[Package]) -> bool:
    """NVIDIA's packages have the same names, but no release of Ubuntu in their revision."""
    return any(
        re.fullmatch(r"nvidia-(dkms|kernel-source)-[0-9]+(-open)?", row.name)
        and re.search(r"ubuntu[0-9]+[.~]", row.version)
        for row in installed
    )


def _whole_set(
    members: Members, system: OperatingSystem, kind: DriverKind, installed: Iterable[Package], begun: Collection[str]
) -> list[str]:
    known = sets.driver_sets(system, kind.source, kind.kernel_modules, kind.branch, kind.compute_only, kind.prebuilt)
    # A host keeps its line where it can. Fabric Manager and the prebuilt modules that we take are for -server.
    if system.has_desktop_drivers and kind.source == "distro" and not (kind.prebuilt or kind.fabric):
        desktop = sets.desktop_set(system, kind.kernel_modules, kind.branch, kind.compute_only)
        if not set(desktop).isdisjoint(begun) if begun else _has_desktop_line(installed):
            known = [desktop, *known]
    return next((wanted for wanted in known if wanted and all(name in members for name in wanted)), [])


def _companion(members: Members, companion: str, branch: int) -> str | None:
    return next((name for name in sets.companion_names(companion, branch) if name in members), None)


def driver_versions(
    index: Index, system: OperatingSystem, kind: DriverKind, installed: Sequence[Package] = ()
) -> list[str]:
    return [
        version
        for version, members in _releases(index, kind.source, kind.branch).items()
        if _whole_set(members, system, kind, installed, ())
        and (not kind.fabric or _companion(members, "fabric", kind.branch))
    ]


def _companions(
    members: Members, system: OperatingSystem, choice: DriverChoice, old: Sequence[Package]
) -> dict[str, str | None]:
    """Fabric Manager with what it needs, and the successors of the companions that the host has."""
    wanted = {"fabric", "nscq"} if choice.fabric else set()
    wanted |= {"nvsdm"} if choice.fabric == NVLINK5 else set()
    wanted |= {kind for package in old if (kind := names.companion_of(package.name))}
    install: dict[str, str | None] = {}
    for companion in sorted(wanted):
        if name := _companion(members, companion, choice.branch):
            install[name] = members[name]
            if service := sets.SERVICE_OF_LIBRARY.get(name):
                install[service] = None
        elif companion == "fabric" and choice.fabric:
            raise Refusal(
                f"This host has NVSwitches, and no repository has a Fabric Manager for driver {choice.version}.",
                "Move to a driver version that has one. If it runs elsewhere, set nvidia_driver_fabric_manager: false.",
            )
    return {**install, **dict.fromkeys(sets.nvlink5_packages(system) if choice.fabric == NVLINK5 else ())}


def fabric_request(
    index: Index, system: OperatingSystem, choice: DriverChoice, installed: Sequence[Package]
) -> Request:
    """For a driver that stays as it is."""
    source = "distro" if choice.source == "distro" else "nvidia"
    members = _releases(index, source, choice.branch).get(choice.version, {})
    old = [package for package in installed if names.companion_of(package.name) in ("fabric", "nscq", "nvsdm")]
    install = _companions(members, system, choice, old)
    have = {package.name for package in installed}
    return Request(
        install={name: version for name, version in install.items() if version or name not in have},
        remove=tuple(row.name for row in old if row.name not in install and row.name not in members),
        pins={name: version for name, version in members.items() if name in install or name not in have},
        source=source,
        streams=() if choice.prebuilt else sets.dnf_streams(choice.kernel_modules or "open", choice.branch),
        moves_held=bool(old),
    )


def driver_request(
    index: Index,
    system: OperatingSystem,
    choice: DriverChoice,
    installed: Sequence[Package],
    begun: Collection[str] = (),
) -> Request:
    """All of the driver but what depends on the kernel. It takes the place of any driver among `installed`.

    `begun` has the names that an earlier run set out to install for this very choice.
    """
    index, kind = list(index), choice.kind
    members = _releases(index, kind.source, kind.branch).get(choice.version, {})
    wanted = _whole_set(members, system, kind, installed, begun)
    if not wanted:
        raise Refusal(
            f"The repository does not have all packages of driver {choice.version} with {kind.kernel_modules} modules.",
            "Choose other kernel modules, or another version.",
        )
    old = [package for package in installed if names.belongs_to_driver(package.name, package.version)]
    # Named one by one: >= dependencies would leave a newer package behind, and apt downgrades none unasked.
    rivals = _other_line(members, wanted)
    moved = [row.name for row in old if row.name not in rivals and _carries_over(row, members, kind)]
    install: dict[str, str | None] = {name: members[name] for name in (*wanted, *moved)}
    install.update(_companions(members, system, choice, old))
    offered = {row.name for row in index} if kind.source == "nvidia" else ()
    install.update(dict.fromkeys([name for name in sets.pinning_packages(choice.version) if name in offered][:1]))
    have = {package.name for package in installed}
    going = [row.name for row in old if row.name not in install and names.goes_with_its_driver(row.name, row.version)]
    return Request(
        # What has a version of its own is left at it.
        install={name: version for name, version in install.items() if version or name not in have},
        remove=(*going, *_leftovers(index, system, kind, members, installed)),
        # The metas depend with >=, so without pins the newest driver would arrive under an old name.
        pins=members,
        source=kind.source,
        streams=sets.dnf_streams(kind.kernel_modules, kind.branch),
        moves_held=bool(old),
    )


def _other_line(members: Members, wanted: Sequence[str]) -> set[str]:
    """Ubuntu's two lines conflict, and are often at one version."""
    server = {name for name in members if "-server" in name}
    return {name.replace("-server", "") for name in server} if server.intersection(wanted) else server


def _leftovers(
    index: Index, system: OperatingSystem, kind: DriverKind, members: Members, installed: Sequence[Package]
) -> list[str]:
    """Parts of the other source's driver that would stay otherwise, as they need not follow a driver's version."""
    have = {row.name: row.version for row in installed}
    if system.distro_driver_includes_egl and kind.source == "distro":
        ubuntus = {(row.name, row.version) for row in index if row.origin == "distro"}
        builds = {version for name, version in have.items() if names.follows_driver_version(name, version)}
        parts = [*names.EGL_PLATFORMS] if any(name.startswith("libnvidia-gl") for name in have) else []
        parts += [names.MODPROBE] if have.get(names.MODPROBE) in builds and names.MODPROBE not in members else []
        return [name for name in parts if name in have and (name, have[name]) not in ubuntus]
    if system.distro_driver_uses_alternatives and not any(name.endswith("-alternative") for name in members):
        replaces_debians = any(name.startswith("nvidia-") and name.endswith("-alternative") for name in have)
        return [names.DEBIAN_ALTERNATIVE] if replaces_debians and names.DEBIAN_ALTERNATIVE in have else []
    return []


def _carries_over(package: Package, members: Members, kind: DriverKind) -> bool:
    name = package.name
    if name not in members or names.is_dkms_package(name, package.version):
        return False
    if kind.prebuilt and re.match(r"nvidia-(driver|headless)-[0-9]", name):  # these would bring DKMS back
        return False
    if (name, kind.source, kind.kernel_modules) == ("nvidia-kernel-support", "distro", "open"):
        return False  # with it, Debian's alternatives lead `modprobe nvidia` to the proprietary module
    if kind.kernel_modules == "proprietary":
        return "open" not in name.split("-")
    return not name.startswith("cuda-drivers") and f"{name}-open" not in members


def persistence_daemon(request: Request, system: OperatingSystem, branch: int) -> list[str]:
    """Where it is a package apart. Ubuntu's own sets have it inside."""
    names = sets.persistence_packages(branch)
    return [name for name in names if name in request.pins or not system.driver_includes_persistence][:1]


def kernel_headers(system: OperatingSystem, kernel: str, installed: Sequence[Package]) -> dict[str, str | None]:
    devel = kernel_names.headers_packages(system, kernel)[0]
    if not system.uses_rpm:
        return {devel: None}
    version: str | None = kernel_names.rpm_version(kernel)
    headers, matched = {devel: version}, f"{devel}-matched"
    if "-uek" in devel:  # it has no such package, and dkms wants that of the other kernel, which is installed too
        cores = (package.version for package in installed if package.name == "kernel-core")
        matched, version = "kernel-devel-matched", max(cores, key=kernel_order, default=None)
    if not (system.has_matched_headers and version) or any(package.name == matched for package in installed):
        return headers
    # Exact, since dkms would otherwise pull the newest kernel-devel-matched, and a new kernel with it.
    return {**headers, matched: version}


def headers_request(
    index: Index,
    system: OperatingSystem,
    kernels: Sequence[str],
    installed: Sequence[Package],
    with_headers: Collection[str] = (),
) -> tuple[dict[str, str | None], list[str]]:
    """The packages for the kernels that lack headers, and the kernels whose headers no repository has."""
    offered: dict[tuple[str, str | None], str | None] = {}
    for row in index:  # a kernel's release does not tell its packages' epoch
        offered.update({(row.name, None): None, (row.name, kernel_names.without_epoch(row.version)): row.version})
    install: dict[str, str | None] = {}

    def add_first(candidates: Iterable[str], version: str | None) -> bool:
        name = next((name for name in candidates if (name, version) in offered), None)
        if name in install:  # on EL, the packages of all kernels share a name
            install[f"{name}-{offered[name, version]}"] = None
        elif name:
            install[name] = offered[name, version]
        return name is not None

    gone = []
    for kernel in kernels:
        (__, version), *matched = kernel_headers(system, kernel, installed).items()
        install.update(pair for pair in matched if pair in offered)  # there can be only one: the last kernel's
        if kernel not in with_headers and not add_first(kernel_names.headers_packages(system, kernel), version):
            gone.append(kernel)
        elif _lacks_extra_modules(system, version, installed):
            add_first(kernel_names.extra_modules_packages(kernel), version)
    return install, gone


def _lacks_extra_modules(system: OperatingSystem, version: str | None, installed: Sequence[Package]) -> bool:
    """A host that has its driver without any of them is left so."""
    if not system.needs_extra_modules:
        return False
    have = {
        kernel_names.without_epoch(row.version) for row in installed if kernel_names.EXTRA_MODULES.fullmatch(row.name)
    }
    return version not in have if have else not any(names.is_dkms_package(row.name, row.version) for row in installed)


def kernel_meta_packages(installed: Sequence[Package]) -> list[str]:
    """Through these, an upgrade brings the next kernel."""
    return sorted(row.name for row in installed if kernel_names.KERNEL_META.fullmatch(row.name))


def header_meta_packages(installed: Sequence[Package]) -> list[str]:
    """One for each kernel meta package, so that the next kernel arrives with its headers."""
    metas = set(map(kernel_names.headers_meta, kernel_meta_packages(installed)))
    return sorted(metas - {package.name for package in installed})
