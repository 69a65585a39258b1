"""Installed kernels, and NVIDIA's module for each."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._version import numbers
from .machine import Machine

# Debian calls it nvidia-current, nvidia-current-open or nvidia-tesla-470.
_MODULE = re.compile(r"^(\S*/nvidia(?:-current|-tesla(?:-[0-9]+)?|-srv)?(?:-open)?\.ko(?:\.\w+)?):", re.MULTILINE)


@dataclass(frozen=True)
class KernelModule:
    version: str | None
    flavour: str | None


def installed_kernels(machine: Machine) -> list[str]:
    """Oldest first. A modules directory alone is no kernel: headers and DKMS leave one too."""
    found = {path.removeprefix("/boot/vmlinuz-") for path in machine.glob("/boot/vmlinuz-*")}
    found |= {path.split("/")[3] for path in machine.glob("/lib/modules/*/vmlinuz")}
    return sorted((kernel for kernel in found if machine.exists(f"/lib/modules/{kernel}")), key=numbers)


def next_boot_kernel(machine: Machine) -> str | None:
    """GRUB's saved entry where it names a kernel, as on EL; else the newest, which is the default elsewhere."""
    kernels = installed_kernels(machine)
    saved = re.search(r"^saved_entry=(.+)$", machine.read("/boot/grub2/grubenv"), re.MULTILINE)
    chosen = [kernel for kernel in kernels if saved and saved.group(1).endswith(kernel)]
    return (chosen or kernels)[-1] if kernels else None


def module_path(machine: Machine, kernel: str) -> str | None:
    for relative in _MODULE.findall(machine.read(f"/lib/modules/{kernel}/modules.dep")):
        if machine.exists(f"/lib/modules/{kernel}/{relative}"):
            return f"/lib/modules/{kernel}/{relative}"
    return None


def read_module(machine: Machine, kernel: str) -> KernelModule | None:
    path = module_path(machine, kernel)
    if path is None:
        return None
    output = machine.run("modinfo", machine.root + path)
    info = dict(re.findall(r"^(version|license):\s*(.+?)\s*$", output.text if output else "", re.MULTILINE))
    return KernelModule(info.get("version"), {"NVIDIA": "proprietary", "Dual MIT/GPL": "open"}.get(info.get("license", "")))
