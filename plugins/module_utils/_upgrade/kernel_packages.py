"""Which kernel a request means on this node, and the packages that bring it."""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatchcase

from .._catalog.kernel_names import DEB_HEADERS, DEB_IMAGE, image_packages, is_meta_of, rpm_stem, without_epoch
from .._catalog.packages import is_kernel_package
from .._driver.kernel_module import has_headers
from .._errors import Refusal
from .._packages.installer import Installer
from .._plan.driver_requests import headers_request, kernel_meta_packages
from .._plan.transaction import Request
from .._probe.kernel.kernels import installed_kernels, next_boot_kernel
from .._probe.model import Package
from .._version import kernel_order, series
from .policy import INSTALLED, LATEST

# What follows the version: -generic, -cloud-amd64, .x86_64 or .aarch64+64k
_FLAVOUR = re.compile(r"(-[a-z].*|\.(x86_64|aarch64).*)?$")
_TAG = re.compile(r"(\.el|\.amzn|\+deb)[0-9].*")  # of the distribution's release, which people leave out
_CHECK_EXCLUDES = "Check that the package manager excludes no kernel."


def _split(kernel: str) -> tuple[str, str]:
    version = _FLAVOUR.sub("", kernel, count=1)
    return version, kernel[len(version) :]


def _are_alike(kernel: str, other: str) -> bool:
    """Of one flavour, and of one line: UEK is not Oracle's other kernel, nor one of Amazon's series the next."""
    return (_split(kernel)[1], rpm_stem(kernel)) == (_split(other)[1], rpm_stem(other))


def choose_kernel(installer: Installer, wanted: str) -> str:
    """As `uname -r` will print it. Only a named release leads to an older kernel."""
    machine, running = installer.machine, str(installer.host.system.kernel)
    flavour = _split(running)[1]
    if wanted not in (LATEST, INSTALLED):
        return _named_kernel(installer, _split(wanted)[0], _split(wanted)[1] or flavour)
    kernels = [*installed_kernels(machine), *(_offered_kernels(installer) if wanted == LATEST else ())]
    alike = [kernel for kernel in kernels if _are_alike(kernel, running)]
    return max([running, next_boot_kernel(machine) or running, *alike], key=kernel_order)


def _named_kernel(installer: Installer, version: str, flavour: str) -> str:
    def among(kernels: list[str]) -> str | None:
        for kernel in kernels:
            whole, kind = _split(kernel.lower())
            if kind == flavour.lower() and version in (whole, _TAG.sub("", whole)):
                return kernel
        return None

    known = among([str(installer.host.system.kernel), *installed_kernels(installer.machine)])
    return known or among(_listed_kernels(installer)) or version + flavour


def _packages_of(installer: Installer, kernel: str) -> list[Package]:
    rows = [row for row in installer.packages if is_kernel_package(row.name)]
    if not installer.system.uses_rpm:
        return [row for row in rows if row.name.endswith((f"-{kernel}", f"-{kernel}-signed"))]
    version, variant = _split(kernel)[0], kernel.partition("+")[2]
    return [row for row in rows if without_epoch(row.version) == version and variant in row.name]


def _running_packages(installer: Installer) -> list[str]:
    running = str(installer.host.system.kernel)
    if not (names := [row.name for row in _packages_of(installer, running)]):
        raise Refusal(
            f"The running kernel {running} is not from a package, so the packages of its successor are not known.",
            f"Install the new kernel yourself, and set gpufleet_upgrade_kernel: {INSTALLED}.",
        )
    return sorted(names)


def _listed_kernels(installer: Installer) -> list[str]:
    """All that the repositories have of the running kernel's flavour."""
    manager, flavour = installer.manager, _split(str(installer.host.system.kernel))[1]
    index = manager.index(None)
    if installer.system.uses_rpm:
        return [without_epoch(row.version) + flavour for row in manager.versions(_running_packages(installer)[:1])]
    # The index has no images, and each comes with its headers.
    kernels = {found[1] for row in index if (found := DEB_HEADERS.fullmatch(row.name))}
    images = {name: one for one in sorted(kernels) if _split(one)[1] == flavour for name in image_packages(one)}
    return [images[row.name] for row in manager.versions(images)]


def _offered_kernels(installer: Installer) -> list[str]:
    """Those that a routine update could bring."""
    running = str(installer.host.system.kernel)
    metas = kernel_meta_packages(installer.packages)
    if metas := [name for name in metas if is_meta_of(name, _split(running)[1])]:
        installer.manager.index(None)
        # Only a question: the meta packages and their holds stay as they are.
        changes = installer.manager.simulate(Request(dict.fromkeys(metas), source="distro", moves_held=True))
        images = (DEB_IMAGE.fullmatch(row.name) for row in changes)
        return [found.group(1) for found, change in zip(images, changes) if found and change.new]
    # Ubuntu lists its HWE kernels, and Debian its backports, under the same flavour.
    kernels = [kernel for kernel in _listed_kernels(installer) if series(kernel) == series(running)]
    if not kernels:
        raise Refusal(
            f"No enabled repository has a kernel like {running}, so the latest is not known.", _CHECK_EXCLUDES
        )
    return kernels


def kernel_request(installer: Installer, kernel: str) -> Request:
    """The same parts as the running kernel has, such as the extra modules for its network adapters."""
    is_installed, uses_rpm = kernel in installed_kernels(installer.machine), installer.system.uses_rpm
    names = _missing_parts(installer, kernel) if is_installed else _parts(installer, kernel)
    offered: dict[str, str | None] = {}
    if names:
        installer.manager.index(None)
        for row in installer.manager.versions(names):
            if not uses_rpm or without_epoch(row.version) == _split(kernel)[0]:
                offered[row.name] = row.version if uses_rpm else None
    missing = sorted(set(names) - offered.keys())
    if not is_installed and (not offered or any(name.startswith("linux-image-") for name in missing)):
        raise Refusal(
            f"No enabled repository has kernel {kernel}.",
            f"Give a release as `uname -r` prints it, or {LATEST}. {_CHECK_EXCLUDES}",
        )
    if missing:
        _warn(installer, f"No repository has {', '.join(missing)} for kernel {kernel}.")
    # dnf's version lock hides other kernels, although they go beside the locked one.
    return Request(dict(sorted(offered.items())), source="distro", moves_held=uses_rpm)


def _parts(installer: Installer, kernel: str) -> list[str]:
    running = str(installer.host.system.kernel)
    old, new = (rpm_stem(running), rpm_stem(kernel)) if installer.system.uses_rpm else (running, kernel)
    return [name.replace(old, new, 1) for name in _running_packages(installer)]


def _missing_parts(installer: Installer, kernel: str) -> list[str]:
    """An interrupted install, or one of the image alone, leaves a kernel that boots without some of its modules."""
    running, own = str(installer.host.system.kernel), _packages_of(installer, kernel)
    if not (own and _packages_of(installer, running)) or not _are_alike(kernel, running):
        return []
    absent = set(_parts(installer, kernel)) - {row.name for row in own}
    others = (name for name in absent if not DEB_IMAGE.fullmatch(name))  # it may have the unsigned one
    return [*others, *(row.name for row in own if not row.configured)]


def with_headers(installer: Installer, request: Request, kernel: str) -> Request:
    """Where the running kernel has them: the site's own DKMS modules need them too."""
    machine = installer.machine
    if has_headers(machine, kernel) or not has_headers(machine, str(installer.host.system.kernel)):
        return request
    headers, unserved = headers_request(installer.manager.index(None), installer.system, [kernel], installer.packages)
    if unserved:
        _warn(installer, f"No enabled repository has the headers of kernel {kernel}.")
    return without_held_meta(installer, replace(request, install={**request.install, **headers}))


def without_held_meta(installer: Installer, request: Request) -> Request:
    """On EL, kernel-devel-matched is the only package of a kernel that takes the place of the earlier one."""
    metas = [name for name in request.install if name.endswith("-matched") and name in installer.names]
    held = [name for name in metas if any(fnmatchcase(name, pattern) for pattern in installer.manager.held())]
    return replace(request, install={name: version for name, version in request.install.items() if name not in held})


def _warn(installer: Installer, warning: str) -> None:
    """The plan and the install both come by it."""
    if warning not in installer.ledger.warnings:
        installer.ledger.warnings.append(warning)
