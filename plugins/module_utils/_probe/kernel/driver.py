"""The driver, from the cheap sources: /proc, the package database and the files on disk."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ..._catalog.packages import companion_of, follows_driver_version, is_dkms_package
from ..._catalog.releases import max_cuda_version
from ..._version import numbers, upstream
from ..machine import Machine
from ..model import Driver, Gpu, Package, System
from .kernels import KernelModule, module_path, next_boot_kernel, read_module

IN_TREE_DRIVERS = ("nouveau", "nova_core", "NovaCore")
_LIBRARIES = ("/usr/lib/*-linux-gnu/libnvidia-ml.so.1", "/usr/lib64/libnvidia-ml.so.1", "/usr/lib/libnvidia-ml.so.1")
_PREBUILT_MODULE = re.compile(r"linux-modules-nvidia-[0-9]{3}|a?kmod-nvidia|nvidia-open-kmod")
_CORE = re.compile(
    r"libnvidia-(compute|ml|gl)|libcuda1|nvidia-(driver-(cuda|libs)|utils|kernel-common)|(kmod-)?nvidia.*dkms"
)
_OTHER_RPM_VENDORS = re.compile(r"akmod-nvidia|xorg-x11-drv-nvidia|nvidia-open-kmod|kmod-nvidia-open(-[0-9].*)?$")


def read_loaded(machine: Machine) -> KernelModule | None:
    first_line = machine.read("/proc/driver/nvidia/version").partition("\n")[0]
    if found := re.search(r"Kernel Module(?: for \S+)?\s+([0-9]+(?:\.[0-9]+)+)", first_line):
        return KernelModule(found.group(1), "open" if "Open Kernel Module" in first_line else "proprietary")
    return None


def read_driver(machine: Machine, system: System, gpus: tuple[Gpu, ...], packages: tuple[Package, ...]) -> Driver:
    loaded = read_loaded(machine)
    next_kernel = next_boot_kernel(machine)
    on_disk = read_module(machine, system.kernel or "") or read_module(machine, next_kernel or "")
    members = [package for package in packages if follows_driver_version(package.name, package.version)]
    dkms = [package for package in members if is_dkms_package(package.name, package.version)]
    by_runfile = machine.exists("/usr/bin/nvidia-uninstall")

    # Libraries alone are no driver: the distribution's CUDA packages pull them in.
    installed, libraries = None, own_library_version(machine, on_disk, members)
    if loaded or on_disk or dkms or by_runfile or any(_PREBUILT_MODULE.match(package.name) for package in packages):
        packaged = max((upstream(package.version) for package in dkms or members), key=numbers, default=None)
        installed = libraries or packaged or (on_disk.version if on_disk else None)
    # The loader prefers a package's newer libraries to a runfile's, and still the runfile is the driver.
    if by_runfile and on_disk and on_disk.version and any(upstream(row.version) == libraries for row in members):
        installed = on_disk.version

    if not loaded and not installed:
        return Driver()
    state = "not_loaded"
    if loaded:
        state = "mismatch" if (libraries or installed) not in (None, loaded.version) else "ready"
    running = loaded.version if loaded else installed
    next_boot_ok = module_path(machine, next_kernel) is not None if next_kernel and installed else None
    blocked = state == "not_loaded" and any(gpu.kernel_driver in IN_TREE_DRIVERS for gpu in gpus)
    return Driver(
        state=state,
        loaded_version=loaded.version if loaded else None,
        installed_version=installed,
        kernel_modules=_flavour(loaded if state == "ready" else None, on_disk, dkms),
        source="runfile" if by_runfile else _source([row for row in members if not companion_of(row.name)]),
        max_cuda_version=max_cuda_version(running) if running else None,
        reboot_required=(state == "mismatch" and installed != running) or blocked,
        next_boot_ok=next_boot_ok,
    )


def version_in_name(library: str) -> str | None:
    """libcuda.so.580.95.05 -> 580.95.05"""
    found = re.search(r"\.so\.([0-9]{3}(?:\.[0-9]+)+)$", library)
    return found.group(1) if found else None


def library_version(machine: Machine) -> str | None:
    files = (machine.resolve(link) for pattern in _LIBRARIES for link in machine.glob(pattern))
    return next((version for file in files if (version := version_in_name(file)) and machine.exists(file)), None)


def own_library_version(machine: Machine, on_disk: KernelModule | None, packages: Iterable[Package]) -> str | None:
    """Passes over a leftover: a linked library that no package has, beside the library of the module on disk."""
    linked, built = library_version(machine), on_disk.version if on_disk else None
    if not linked or not built or linked == built or any(upstream(row.version) == linked for row in packages):
        return linked
    return built if any(machine.glob(pattern.removesuffix("1") + built) for pattern in _LIBRARIES) else linked


def _flavour(loaded: KernelModule | None, on_disk: KernelModule | None, dkms: list[Package]) -> str | None:
    for module in (loaded, on_disk):
        if module and module.flavour:
            return module.flavour
    if not dkms:
        return None
    return "open" if any("open" in package.name for package in dkms) else "proprietary"


def _source(members: list[Package]) -> str | None:
    if not members:
        return None
    return "distro" if any(map(_by_distro, members)) else "nvidia"


def _by_distro(package: Package) -> bool:
    # NVIDIA's Ubuntu packages share names with Ubuntu's own, whose revisions name the release: 0ubuntu0.24.04.1.
    return bool(
        _OTHER_RPM_VENDORS.match(package.name)
        or re.search(r"^Debian |debian\.(org|net)|system76|^SUSE ", package.maintainer)
        or ("ubuntu.com" in package.maintainer and not re.search(r"-[01]ubuntu1$", package.version))
        or re.search(r"-[0-9]{3}-server", package.name)
    )


def mixed_packages(driver: Driver, packages: Iterable[Package]) -> list[str]:
    """The packages of a driver that came from two sources. Empty for one from a single source."""
    # Only those that hold a module or a library count: firmware, tools and Fabric Manager lie beside any driver.
    core = [row for row in packages if _CORE.match(row.name) and follows_driver_version(row.name, row.version)]
    if driver.source == "runfile":
        return sorted({row.name for row in core})
    core = [row for row in core if not _OTHER_RPM_VENDORS.match(row.name)]
    return sorted({row.name for row in core}) if len(set(map(_by_distro, core))) > 1 else []


def module_users(machine: Machine) -> list[str]:
    """The loaded modules that stand on NVIDIA's, such as nvidia_peermem or gdrdrv, in an order that unloads them."""
    used_by = dict(re.findall(r"^(\w+) \S+ \S+ (\S+)", machine.read("/proc/modules"), re.MULTILINE))
    found = ["nvidia"]
    for name in found:
        found += [user for user in used_by.get(name, "").split(",") if user in used_by and user not in found]
    return [name for name in used_by if name in found[1:]]  # the kernel lists the last one loaded first


def gpu_users(machine: Machine) -> dict[int, str]:
    """The processes that have a GPU open, by pid. Only root sees them all."""
    open_files = machine.glob("/proc/[0-9]*/fd/*")
    pids = {int(link.split("/")[2]) for link in open_files if (machine.link(link) or "").startswith("/dev/nvidia")}
    return {pid: machine.read(f"/proc/{pid}/comm") for pid in sorted(pids - {os.getpid()})}
