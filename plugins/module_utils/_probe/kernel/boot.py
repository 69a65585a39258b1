"""What the next boot will make of the driver."""

from __future__ import annotations

from collections.abc import Iterable

from ..._version import kernel_order
from ..machine import Machine
from ..model import Driver, Package
from ..survey_model import BootEvidence, SystemFacts
from .firmware import firmware_folders, gsp_files, has_firmware
from .grub import default_is_hidden
from .kernel_image import boot_fault, boots_from_the_network
from .kernels import (
    RELOAD_OWED,
    KernelModule,
    first_build_error,
    has_module_file,
    installed_kernels,
    module_path,
    module_predates_boot,
    predates_boot,
    read_module,
)
from .module_rules import COMMAND_LINE, Block, read_blocks
from .signing import is_enforced, signature

# These load the module by its name, which a plain blacklist allows.
_LOADING_UNITS = ("gpufleet-nvidia-devices.service", "nvidia-persistenced.service")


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
    kernels = {system.kernel or kernel: on_disk, kernel: module}
    blocks = read_blocks(machine, kernel) if system.platform == "linux" else ()
    must_be_signed = system.secure_boot or is_enforced(machine)
    return BootEvidence(
        has_module=module is not None if is_known else None,
        module_version=module.version if module else None,
        kernel_modules=module.flavour if module else None,
        signature=signature(machine, module, in_use) if module and module.version and must_be_signed else None,
        running_kernel_has_module=on_disk is not None if system.next_boot_kernel or on_disk else None,
        booted_another_copy=replaced and module_predates_boot(machine, system.kernel or ""),
        kernel_fault=boot_fault(machine, kernel, packages) if system.next_boot_kernel else None,
        kernels_with_headers=tuple(name for name in kernels if machine.exists(f"/lib/modules/{name}/build/Makefile")),
        kernels_without_depmod=tuple(name for name in kernels if not kernels[name] and has_module_file(machine, name)),
        build_errors=tuple(
            (name, first_build_error(machine, driver.installed_version, name)) for name in kernels if not kernels[name]
        ),
        reload_reason=_reload_reason(machine, driver, in_use) or _pending_kernel(machine, system, on_disk),
        dkms_sources=tuple(
            path.split("/")[3].rpartition("-")[2] for path in machine.glob("/usr/src/nvidia*/dkms.conf")
        ),
        blocks=blocks,
        block=next((block for block in blocks if _stops_next_boot(machine, block, driver)), None),
        has_prime_select=bool(blocks) and machine.exists("/usr/bin/prime-select"),
        missing_firmware=_missing_firmware(machine, kernel, module, driver) if system.platform == "linux" else None,
    )


def _stops_next_boot(machine: Machine, block: Block, driver: Driver) -> bool:
    if block.module == "nouveau" or (block.module == "nvidia_uvm" and not block.is_absolute):
        return False
    if block.is_absolute or not driver.loaded_version:
        return True
    was_there_at_boot = block.path == COMMAND_LINE or predates_boot(machine, block.path)
    return not (
        was_there_at_boot or any(machine.glob(f"/etc/systemd/system/*.wants/{unit}") for unit in _LOADING_UNITS)
    )


def _missing_firmware(machine: Machine, kernel: str, module: KernelModule | None, driver: Driver) -> str | None:
    """The proprietary modules can do without. A host with no folder for firmware keeps it in a place of its own."""
    if not (module and module.version) or (module.version, module.flavour) != (driver.installed_version, "open"):
        return None
    files = gsp_files(module.version)
    return None if has_firmware(machine, kernel, files) or not firmware_folders(machine, kernel) else files


def _may_start_one_without_a_module(machine: Machine) -> bool:
    return default_is_hidden(machine) and not all(module_path(machine, name) for name in installed_kernels(machine))


def _pending_kernel(machine: Machine, system: SystemFacts, on_disk: KernelModule | None) -> str | None:
    """A running kernel that has no module is a graver problem, which asks for the reboot itself."""
    running, coming = system.kernel, system.next_boot_kernel
    if not (on_disk and running and coming and kernel_order(coming) > kernel_order(running)):
        return None
    if default_is_hidden(machine) or boots_from_the_network(machine):
        return None  # then the next boot need not start that one
    return f"Kernel {running} runs, and the next boot starts {coming}."


def _reload_reason(machine: Machine, driver: Driver, in_use: KernelModule | None) -> str | None:
    if driver.loaded_version and machine.exists(RELOAD_OWED):
        return "The loaded module has other parameters than it is given now."
    if driver.state == "ready" and in_use and in_use.flavour not in (None, driver.kernel_modules):
        return f"The {driver.kernel_modules} module is loaded, and the {in_use.flavour} one is installed."
    return None
