"""Under WSL2 the GPUs are not on the PCI bus, and the driver is Windows'. Only nvidia-smi knows either."""

from __future__ import annotations

import re
from dataclasses import replace

from ..machine import Machine, which
from ..model import Driver, Gpu, Host

WSL_SMI = "/usr/lib/wsl/lib/nvidia-smi"  # often not on root's PATH


def smi_program(machine: Machine) -> str:
    return which("nvidia-smi") or machine.root + WSL_SMI


def with_windows_gpus(machine: Machine, host: Host) -> Host:
    query = ("--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader")
    text = machine.printed(smi_program(machine), *query)
    rows = re.findall(r"^(.+), ([0-9]+\.[0-9]), ([0-9][0-9.]+)\s*$", text, re.MULTILINE)
    if not rows:
        return host
    version = rows[0][2]
    gpus = tuple(Gpu(name=name, compute_capability=capability) for name, capability, __ in rows)
    return replace(host, gpus=gpus, driver=Driver("ready", version, version, source="windows"))
