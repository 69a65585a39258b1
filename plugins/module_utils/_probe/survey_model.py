"""What the facts module adds to the cheap reading. Every field of the `*Facts` classes is public."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from .._catalog.systems import SYSTEMS, OperatingSystem
from .cuda.cudnn_parts import MixedCudnn
from .cuda.driver_files import DriverFiles
from .cuda.libraries import LibraryCopy
from .damage.installed_files import FileEvidence
from .failed_checks import FailedCheck
from .health import HealthEvidence
from .kernel.device_files import DeviceFiles
from .kernel.kernel_image import BootFault
from .kernel.module_rules import Block
from .model import Cudnn, Driver, Gpu, Package, PathEntry, System, Toolkit


def known_fields(record: Any) -> dict[str, Any]:
    """For laying one reading over another without losing what only the first one knew."""
    values = {each.name: getattr(record, each.name) for each in fields(record)}
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class SystemFacts(System):
    next_boot_kernel: str | None = None
    jetson_release: str | None = None


@dataclass(frozen=True)
class Usage:
    gpu_percent: int | None = None
    memory_percent: int | None = None
    memory_used_mib: int | None = None
    temperature_c: int | None = None
    power_draw_w: float | None = None
    pcie_generation: int | None = None


@dataclass(frozen=True)
class GpuFacts(Gpu):
    state: str | None = None
    minor_number: int | None = None
    device_file: str | None = None
    local_cpus: str | None = None
    nearest_nics: list[dict[str, object]] | None = None
    serial: str | None = None
    vbios_version: str | None = None
    persistence_mode: str | None = None
    ecc_mode: str | None = None
    compute_mode: str | None = None
    power_limit_w: float | None = None
    pcie_max_generation: int | None = None
    pcie_width: int | None = None
    pcie_max_width: int | None = None
    nvlink_active: int | None = None
    nvlink_inactive: int | None = None
    nvlink_peers: dict[str, int] | None = None
    fabric_state: str | None = None
    fabric_status: str | None = None
    usage: Usage | None = None


def own_gpus(gpus: tuple[GpuFacts, ...]) -> list[GpuFacts]:
    """The GPUs that the host has not set aside for virtual machines."""
    return [gpu for gpu in gpus if not re.search("vfio|pci-(pf-)?stub|pciback", gpu.kernel_driver or "")]


def serves_vgpus(gpus: tuple[GpuFacts, ...]) -> bool:
    """Whether this is a hypervisor with NVIDIA's vGPU manager, which runs no CUDA work itself."""
    return any(gpu.virtualization == "vgpu_host" for gpu in gpus)


@dataclass(frozen=True)
class OtherGpuFacts:
    pci_bus_id: str
    pci_vendor_id: str
    pci_device_id: str
    vendor: str
    name: str
    kernel_driver: str | None = None


@dataclass(frozen=True)
class DriverFacts(Driver):
    module_version: str | None = None
    library_version: str | None = None
    fabric_manager_version: str | None = None
    fabric_manager_running: bool | None = None


@dataclass(frozen=True)
class GpuFault:
    kind: str  # such as uncorrected_errors or inforom_corrupt
    pci_bus_id: str | None
    evidence: str


@dataclass(frozen=True)
class BootEvidence:
    """The module that the next boot would load."""

    has_module: bool | None = None
    module_version: str | None = None
    kernel_modules: str | None = None
    signature: str | None = None  # accepted, unsigned or not_enrolled; read only where the kernel demands one
    running_kernel_has_module: bool | None = None
    booted_another_copy: bool = False  # the module on disk was there at boot, yet another version is loaded
    kernel_fault: BootFault | None = None
    kernels_with_headers: tuple[str, ...] = ()  # of the running one and the next
    kernels_without_depmod: tuple[str, ...] = ()  # of the same two: the module is there, and modules.dep lacks it
    build_errors: tuple[tuple[str, str | None], ...] = ()  # of the same two: the kernel, and a line of make.log
    reload_reason: str | None = None  # why a host that works needs a reboot: for its module, or a newer kernel
    dkms_sources: tuple[str, ...] = ()  # the driver versions that have one in /usr/src
    blocks: tuple[Block, ...] = ()  # every rule against one of the modules, or against nouveau
    block: Block | None = None  # the first of them that takes effect
    has_prime_select: bool = False
    missing_firmware: str | None = None  # its name below /lib/firmware


class Causes(NamedTuple):
    """Why a GPU does not work, or not with its peers."""

    missing_regions: Mapping[str, tuple[str, ...]] = {}  # the names of the BARs, by bus id
    switched_off: str | None = None  # the bus id of the GPU whose power bbswitch has cut
    removing_rule: str | None = None  # the file of a udev rule that takes every NVIDIA GPU off the bus
    driver_log: str = ""
    modules_are_locked: bool = False  # by kernel.modules_disabled
    lacks_uvm: bool = False  # the running kernel has the module nvidia, and not nvidia-uvm
    excluded_gpus: tuple[str, ...] = ()  # the UUIDs in NVreg_ExcludedGpus
    device_files: DeviceFiles | None = None
    fabric_obstacle: str | None = None  # why Fabric Manager would not start
    iommu_mode: str | None = None  # where it translates
    acs_bridges: tuple[str, ...] | None = ()  # None: they cannot be read
    gpus_without_instances: tuple[str, ...] = ()  # in MIG mode
    is_virtual: bool | None = None
    command_line: str = ""  # the kernel's


@dataclass(frozen=True)
class SoftwareEvidence:
    gcc_major: int | None = None
    with_compat: tuple[str, ...] = ()  # toolkits whose cuda-compat lifts the driver
    with_own_compiler: tuple[str, ...] = ()  # toolkits that do not use the system's gcc
    with_patched_headers: tuple[str, ...] = ()  # toolkits that someone has made to fit a newer glibc
    login_nvcc: str | None = None  # with links resolved
    cuda_on_library_path: tuple[PathEntry, ...] = ()
    hides_gpus: str | None = None  # the start-up file that empties CUDA_VISIBLE_DEVICES
    libcuda: str | None = None  # the file that the loader would take
    mixed_cudnn: tuple[MixedCudnn, ...] = ()
    foreign_cudnn_headers: tuple[tuple[Cudnn, str], ...] = ()  # a copy, and the release of the headers beside it
    stale_cdi_specs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Survey:
    system: SystemFacts
    gpus: tuple[GpuFacts, ...] = ()
    other_gpus: tuple[OtherGpuFacts, ...] = ()
    nvswitch: bool = False
    driver: DriverFacts = DriverFacts()
    toolkits: tuple[Toolkit, ...] = ()
    cudnn: tuple[Cudnn, ...] = ()
    libraries: tuple[LibraryCopy, ...] = ()
    container_toolkit_version: str | None = None
    # The rest is evidence for the diagnosis, and no fact.
    damaged_libraries: tuple[str, ...] = ()  # of ours, the files that programs load
    driver_packages: tuple[Package, ...] = ()
    traits: OperatingSystem = SYSTEMS[0]  # of a similar system, for the commands in a fix
    smi_failure: str | None = None
    lacks_smi: bool = False
    driver_files: DriverFiles = field(default_factory=DriverFiles)
    has_fabric_manager: bool | None = None
    faults: tuple[GpuFault, ...] = ()
    health: HealthEvidence = field(default_factory=HealthEvidence)
    boot: BootEvidence = BootEvidence()
    causes: Causes = field(default_factory=Causes)
    software: SoftwareEvidence = SoftwareEvidence()
    files: FileEvidence = field(default_factory=FileEvidence)
    failed_checks: tuple[FailedCheck, ...] = ()
    lost_settings: str | None = None  # those that were saved for a reload or a reboot, and are not back


def unstarted_gpus(survey: Survey) -> list[GpuFacts]:
    """The GPUs that an installed driver has failed to bring up."""
    state = survey.driver.state
    has_none = state == "not_loaded" or (state == "unresponsive" and survey.smi_failure in ("no_devices", "not_loaded"))
    return [gpu for gpu in own_gpus(survey.gpus) if gpu.state == "unavailable" or (has_none and gpu.state is None)]
