"""Which kernel a request means on this node, and the packages that bring it."""

from __future__ import annotations

import re

from .._catalog.kernel_names import DEB_IMAGE, rpm_stem, without_epoch
from .._catalog.packages import is_kernel_package
from .._errors import Refusal
from .._packages.installer import Installer
from .._plan.driver_requests import kernel_meta_packages
from .._plan.transaction import Request
from .._probe.kernel.kernels import installed_kernels, next_boot_kernel
from .._version import numbers
from .policy import INSTALLED, LATEST

# What follows the version: -generic, -cloud-amd64, .x86_64 or .aarch64+64k
_FLAVOUR = re.compile(r"(-[a-z].*|\.(x86_64|aarch64).*)?$")


def _split(kernel: str) -> tuple[str, str]:
    version = _FLAVOUR.sub("", kernel, count=1)
    return version, kernel[len(version) :]


def choose_kernel(installer: Installer, wanted: str) -> str:
    """As `uname -r` will print it. Only a named release leads to an older kernel."""
    machine, running = installer.machine, str(installer.host.system.kernel)
    flavour = _split(running)[1]
    if wanted not in (LATEST, INSTALLED):
        return wanted if _split(wanted)[1] else wanted + flavour
    kernels = [*installed_kernels(machine), *(_offered_kernels(installer) if wanted == LATEST else ())]
    alike = [kernel for kernel in kernels if (_split(kernel)[1], rpm_stem(kernel)) == (flavour, rpm_stem(running))]
    return max([running, next_boot_kernel(machine) or running, *alike], key=numbers)


def _running_packages(installer: Installer) -> list[str]:
    running = str(installer.host.system.kernel)
    rows = [row for row in installer.packages if is_kernel_package(row.name)]
    if installer.system.uses_rpm:
        version, variant = _split(running)[0], running.partition("+")[2]
        names = [row.name for row in rows if without_epoch(row.version) == version and variant in row.name]
    else:
        names = [row.name for row in rows if row.name.endswith((f"-{running}", f"-{running}-signed"))]
    if not names:
        raise Refusal(
            f"The running kernel {running} is not from a package, so the packages of its successor are not known.",
            f"Install the new kernel yourself, and set gpufleet_upgrade_kernel: {INSTALLED}.",
        )
    return sorted(names)


def _offered_kernels(installer: Installer) -> list[str]:
    manager = installer.manager
    manager.index(None)
    if installer.system.uses_rpm:
        flavour = _split(str(installer.host.system.kernel))[1]
        return [without_epoch(row.version) + flavour for row in manager.versions(_running_packages(installer)[:1])]
    metas = kernel_meta_packages(installer.packages)
    if not metas:
        raise Refusal(
            "No meta package such as linux-image-generic or linux-image-amd64 says which kernel is the latest here.",
            "Name a release in gpufleet_upgrade_kernel.",
        )
    # Only a question: the meta packages and their holds stay as they are.
    changes = manager.simulate(Request(dict.fromkeys(metas), source="distro", moves_held=True))
    images = (DEB_IMAGE.fullmatch(row.name) for row in changes if row.new)
    return [found.group(1) for found in images if found]


def kernel_request(installer: Installer, kernel: str) -> Request:
    """The same parts as the running kernel has, such as the extra modules for its network adapters."""
    if kernel in installed_kernels(installer.machine):
        return Request(source="distro")
    running, names, uses_rpm = (
        str(installer.host.system.kernel),
        _running_packages(installer),
        installer.system.uses_rpm,
    )
    old, new = (rpm_stem(running), rpm_stem(kernel)) if uses_rpm else (running, kernel)
    wanted = {name.replace(old, new, 1) for name in names}
    installer.manager.index(None)
    offered = {
        row.name: row.version if uses_rpm else None
        for row in installer.manager.versions(wanted)
        if not uses_rpm or without_epoch(row.version) == _split(kernel)[0]
    }
    if not offered or any(name.startswith("linux-image-") for name in wanted - offered.keys()):
        raise Refusal(
            f"No enabled repository has kernel {kernel}.",
            f"Give a release as `uname -r` prints it, or {LATEST}. Check that the package manager excludes no kernel.",
        )
    if missing := sorted(wanted - offered.keys()):
        installer.ledger.warnings.append(f"No repository has {', '.join(missing)} for kernel {kernel}.")
    # dnf's version lock hides other kernels, although they go beside the locked one.
    return Request(dict(sorted(offered.items())), source="distro", moves_held=uses_rpm)
