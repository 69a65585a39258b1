"""Installs a package again when it has lost a file."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from .._catalog.packages import is_dkms_package
from .._errors import Refusal
from .._probe.machine import Machine
from .._probe.package_files import CONTAINER, DRIVER, DamagedPackage, damaged_packages, part_of
from . import reload, services
from .installer import Installer
from .kernel_module import has_headers

if TYPE_CHECKING:
    from .session import Session

_LIBRARIES = re.compile(r"^lib|-libs$")


def _damaged(installer: Installer, part: str) -> list[DamagedPackage]:
    """Of those that this run has left as they were."""
    host = installer.host
    kept = set(host.packages).intersection(row for row in installer.packages if part_of(row) == part)
    return list(damaged_packages(Machine(), host, sorted(kept, key=lambda row: row.name)) or ())


def repair_packages(session: Session, part: str) -> None:
    """A toolkit's, cuDNN's or the container toolkit's."""
    if not session.privileged or not any(part_of(row) == part for row in session.host.packages):
        return
    installer = session.installer
    if damaged := _damaged(installer, part):
        by_nvidia = any("nvidia" in row.package.maintainer.lower() for row in damaged)
        _reinstall(installer, damaged, "container" if part == CONTAINER else "nvidia" if by_nvidia else None)


def repair_driver_packages(installer: Installer, source: str, kernels: Collection[str]) -> None:
    damaged = _damaged(installer, DRIVER)
    if not damaged:
        return
    # The libraries' packages only unpack. The others' scripts restart services, or build the module again.
    disturbs = not all(_LIBRARIES.search(row.package.name) for row in damaged)
    if disturbs and not installer.drains_first:
        services.require_idle_gpus(f"repaired ({damaged[0].files[0]} is missing or damaged)")
    dkms = next((row for row in damaged if is_dkms_package(row.package.name, row.package.version)), None)
    if dkms and not installer.ledger.dry and (bare := [kernel for kernel in kernels if not has_headers(kernel)]):
        raise Refusal(
            f"{dkms.package.name} has lost {dkms.files[0]}. Installing it again would take the module from kernel"
            f" {bare[0]}, which has no headers to build it again.",
            "Install that kernel's headers, then run again.",
        )
    if disturbs:
        reload.save_settings(installer)
    running = services.active_units(installer, services.GPU_SERVICES)
    _reinstall(installer, damaged, source)
    if not installer.ledger.dry:
        services.start_gpu_services(installer, running)


def _reinstall(installer: Installer, damaged: list[DamagedPackage], source: str | None) -> None:
    try:
        installer.reinstall({row.package.name for row in damaged}, source)
    except Refusal as refusal:
        raise Refusal(f"{damaged[0].files[0]} is missing or damaged. {refusal.cause}", refusal.fix) from refusal
