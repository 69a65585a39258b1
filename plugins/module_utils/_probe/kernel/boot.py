"""What the next boot will make of the driver."""

from __future__ import annotations

from collections.abc import Iterable

from ..machine import Machine
from ..model import Driver, Package
from ..survey_model import BootEvidence, SystemFacts
from .grub import default_is_hidden
from .kernel_image import boot_fault
from .kernels import RELOAD_OWED, KernelModule, installed_kernels, module_path, module_predates_boot, read_module
from .signing import signature


def read_boot(
    machine: Machine, system: SystemFacts, driver: Driver, on_disk: KernelModule | None, packages: Iterable[Package]
) -> BootEvidence:
    """`on_disk` is the running kernel's module."""
    if driver.installed_version is None:
        return BootEvidence()  # whatever is loaded came from elsewhere, such as a driver container
    kernel = system.next_boot_kernel or system.kernel or ""
    module = on_disk if kernel == system.kernel else read_module(machine, kernel)
    in_use = on_disk if on_disk and on_disk.version == driver.loaded_version else None
    replaced = bool(driver.loaded_version and on_disk and on_disk.version and not in_use)
    is_known = system.next_boot_kernel and not (module and _may_start_one_without_a_module(machine))
    kernels = filter(None, (system.kernel, kernel))
    return BootEvidence(
        has_module=module is not None if is_known else None,
        module_version=module.version if module else None,
        kernel_modules=module.flavour if module else None,
        signature=signature(machine, module, in_use) if module and module.version and system.secure_boot else None,
        running_kernel_has_module=on_disk is not None if system.next_boot_kernel or on_disk else None,
        booted_another_copy=replaced and module_predates_boot(machine, system.kernel or ""),
        kernel_fault=boot_fault(machine, kernel, packages) if system.next_boot_kernel else None,
        kernels_with_headers=tuple(name for name in kernels if machine.exists(f"/lib/modules/{name}/build/Makefile")),
        reload_reason=_reload_reason(machine, driver, in_use),
    )


def _may_start_one_without_a_module(machine: Machine) -> bool:
    return default_is_hidden(machine) and not all(module_path(machine, name) for name in installed_kernels(machine))


def _reload_reason(machine: Machine, driver: Driver, in_use: KernelModule | None) -> str | None:
    if driver.loaded_version and machine.exists(RELOAD_OWED):
        return "The loaded module has other parameters than it is given now."
    if driver.state == "ready" and in_use and in_use.flavour not in (None, driver.kernel_modules):
        return f"The {driver.kernel_modules} module is loaded, and the {in_use.flavour} one is installed."
    return None
