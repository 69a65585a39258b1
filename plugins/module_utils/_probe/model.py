"""What a reading of a host holds. Unknown is None; versions are strings."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._catalog.systems import OperatingSystem, find_system, similar_system


@dataclass(frozen=True)
class System:
    distribution: str | None = None
    release: str | None = None
    architecture: str | None = None
    kernel: str | None = None
    platform: str | None = None
    secure_boot: bool | None = None
    dkms_key_enrolled: bool | None = None  # read only under Secure Boot
    driver_owner: str | None = None
    glibc: str | None = None
    base_codename: str | None = None

    @property
    def row(self) -> OperatingSystem | None:
        """None for a system whose packages we do not manage."""
        return find_system(self.distribution, self.release, self.base_codename)

    @property
    def base_distribution(self) -> str | None:
        """For a derivative, Ubuntu or Debian."""
        row = self.row
        return row.distributions[0] if row and self.distribution not in row.distributions else self.distribution

    @property
    def similar_row(self) -> OperatingSystem:
        return self.row or similar_system(self.distribution)


@dataclass(frozen=True)
class Gpu:
    pci_bus_id: str | None = None
    pci_device_id: str | None = None
    name: str | None = None
    uuid: str | None = None
    architecture: str | None = None
    compute_capability: str | None = None
    memory_total_mib: int | None = None
    kernel_driver: str | None = None
    numa_node: int | None = None
    mig_mode: str | None = None
    mig_devices: tuple[dict[str, object], ...] = ()
    virtualization: str | None = None


@dataclass(frozen=True)
class Driver:
    state: str = "absent"
    loaded_version: str | None = None
    installed_version: str | None = None
    kernel_modules: str | None = None
    source: str | None = None
    max_cuda_version: str | None = None
    reboot_required: bool = False
    next_boot_ok: bool | None = None


@dataclass(frozen=True)
class Toolkit:
    version: str | None = None
    path: str = ""
    method: str | None = None
    default: bool = False
    nvcc: str | None = None
    max_gcc: int | None = None
    managed: bool | None = None  # installed by this collection
    system_wide: bool = True  # the host's own, and not one that only those who name its prefix get


@dataclass(frozen=True)
class Cudnn:
    version: str | None = None
    path: str = ""
    cuda_major: int | None = None
    method: str | None = None
    headers: bool | None = None
    default: bool | None = None


@dataclass(frozen=True)
class PathEntry:
    directory: str
    set_in: str


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    maintainer: str = ""
    configured: bool = True  # False where dpkg stopped half-way
    held: bool = field(default=False, compare=False)  # by dpkg, when it was read


@dataclass(frozen=True)
class Host:
    system: System
    gpus: tuple[Gpu, ...] = ()
    nvswitch: bool = False
    driver: Driver = Driver()
    toolkits: tuple[Toolkit, ...] = ()
    cudnn: tuple[Cudnn, ...] = ()
    packages: tuple[Package, ...] = ()  # every installed package; not a fact
