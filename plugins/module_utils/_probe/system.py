"""The operating system, and what it runs on."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from .kernel import signing
from .machine import Machine
from .model import Package, System

_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container", "/run/secrets/kubernetes.io")
_DRIVER_OWNERS = {
    "dgx": ("/etc/dgx-release",),
    "vgpu": ("/usr/bin/nvidia-gridd", "/usr/bin/nvidia-vgpu-mgr"),
    "gpu_operator": ("/run/nvidia/driver/usr/bin/nvidia-smi", "/run/nvidia/nvidia-driver.pid"),
}


def read_system(machine: Machine) -> System:
    text = machine.read("/etc/os-release") or machine.read("/usr/lib/os-release")
    release = {key: value.strip().strip("\"'") for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}
    uname, secure_boot = os.uname(), signing.secure_boot(machine)
    system = System(
        distribution=release.get("ID"),
        release=release.get("VERSION_ID"),
        architecture=uname.machine,
        kernel=uname.release,
        platform=_platform(machine, uname.release),
        secure_boot=secure_boot,
        base_codename=base_codename(release),
    )
    owners = (name for name, marks in _DRIVER_OWNERS.items() if any(map(machine.exists, marks)))
    return replace(
        system,
        dkms_key_enrolled=signing.dkms_key_enrolled(machine, system.base_distribution) if secure_boot else None,
        driver_owner=next(owners, system.similar_row.driver_owner),
    )


def base_codename(release: Mapping[str, str]) -> str | None:
    """Of the Ubuntu or Debian release that a system is built on, from the fields of its os-release."""
    return next(filter(None, map(release.get, ("UBUNTU_CODENAME", "DEBIAN_CODENAME", "VERSION_CODENAME"))), None)


def with_glibc(machine: Machine, system: System, packages: tuple[Package, ...]) -> System:
    """Takes glibc's version from its package, which matches the headers that nvcc compiles against."""
    versions = (row.version for row in packages if row.name in ("libc6", "glibc"))
    found = re.match(r"(?:[0-9]+:)?([0-9]+\.[0-9]+)", next(versions, ""))
    if not found and (row := system.row):
        return replace(system, glibc=row.glibc)
    found = found or re.match(r"glibc ([0-9]+\.[0-9]+)", machine.printed("getconf", "GNU_LIBC_VERSION"))
    return replace(system, glibc=found.group(1) if found else None)


def _platform(machine: Machine, kernel: str) -> str:
    if machine.exists("/etc/nv_tegra_release"):
        return "jetson"
    if "microsoft" in kernel.lower():
        return "wsl2"
    return "container" if is_container(machine) else "linux"


def is_container(machine: Machine) -> bool:
    return any(map(machine.exists, _CONTAINER_MARKS))
