"""A Jetson's GPU is part of the chip, so the device tree names it."""

from __future__ import annotations

import re
from dataclasses import replace

from ..machine import Machine
from ..survey_model import GpuFacts

_CHIPS = {
    "tegra210": ("NVIDIA Tegra X1", "maxwell", "5.3"),
    "tegra186": ("NVIDIA Tegra X2", "pascal", "6.2"),
    "tegra194": ("NVIDIA Xavier", "volta", "7.2"),
    "tegra234": ("NVIDIA Orin", "ampere", "8.7"),
    "tegra264": ("NVIDIA Thor", "blackwell", "11.0"),
}


def jetson_release(machine: Machine) -> str | None:
    found = re.search(r"R([0-9]+) \(release\), REVISION: ([0-9.]+)", machine.read("/etc/nv_tegra_release"))
    return ".".join(found.groups()) if found else None


def with_integrated_gpu(machine: Machine, gpus: tuple[GpuFacts, ...]) -> tuple[GpuFacts, ...]:
    compatible = machine.read("/proc/device-tree/compatible")
    known = (row for chip, row in _CHIPS.items() if chip in compatible)
    name, architecture, capability = next(known, ("NVIDIA Jetson", None, None))
    if capability == "11.0" and len(gpus) == 1:  # Thor's is on the PCI bus
        return (replace(gpus[0], name=gpus[0].name or name, architecture=architecture, compute_capability=capability),)
    bound = "nvgpu" if machine.exists("/sys/module/nvgpu") else None
    return (GpuFacts(name=name, architecture=architecture, compute_capability=capability, kernel_driver=bound), *gpus)
