"""Installs a package of the driver again when it has lost a file, without harm to jobs or to the module."""

from __future__ import annotations

import re
from collections.abc import Collection

from .._catalog.packages import is_dkms_package
from .._errors import Refusal
from .._packages.installer import Installer
from .._probe.damage.package_files import DRIVER, DamagedPackage
from .._probe.machine import Machine
from .._session.repair import damaged_in, reinstall_damaged
from . import reload, services
from .kernel_module import has_headers

_LIBRARIES = re.compile(r"^lib|-libs$")


def repair_driver_packages(installer: Installer, source: str, kernels: Collection[str]) -> None:
    damaged = damaged_in(installer, DRIVER)
    if not damaged:
        return
    # The libraries' packages only unpack. The others' scripts restart services, or build the module again.
    disturbs = not all(_LIBRARIES.search(row.package.name) for row in damaged)
    if disturbs and not installer.drains_first:
        services.require_idle_gpus(installer.machine, f"repaired ({damaged[0].files[0]} is missing or damaged)")
    if dkms := next((row for row in damaged if is_dkms_package(row.package.name, row.package.version)), None):
        installer.ledger.do(_require_headers, installer.machine, dkms, kernels)  # this run may have brought them
    if disturbs:
        reload.save_settings(installer)
    running = services.active_units(installer.ledger, services.GPU_SERVICES)
    reinstall_damaged(installer, damaged, source)
    installer.ledger.do(services.start_gpu_services, installer.ledger, running)


def _require_headers(machine: Machine, dkms: DamagedPackage, kernels: Collection[str]) -> None:
    if bare := [kernel for kernel in kernels if not has_headers(machine, kernel)]:
        raise Refusal(
            f"{dkms.package.name} has lost {dkms.files[0]}. Installing it again would take the module from kernel"
            f" {bare[0]}, which has no headers to build it again.",
            "Install that kernel's headers, then run again.",
        )
