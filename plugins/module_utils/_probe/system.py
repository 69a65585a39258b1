"""The operating system, and what it runs on."""

from __future__ import annotations

import os
import re

from .machine import Machine
from .model import System

_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def read_system(machine: Machine) -> System:
    text = machine.read("/etc/os-release") or machine.read("/usr/lib/os-release")
    release = {key: value.strip().strip("\"'") for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}
    uname = os.uname()
    return System(
        distribution=release.get("ID"),
        release=release.get("VERSION_ID"),
        architecture=uname.machine,
        kernel=uname.release,
        platform=_platform(machine, uname.release),
        secure_boot=_secure_boot(machine),
    )


def _platform(machine: Machine, kernel: str) -> str:
    if machine.exists("/etc/nv_tegra_release"):
        return "jetson"
    if "microsoft" in kernel.lower():
        return "wsl2"
    if any(machine.exists(marker) for marker in ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")):
        return "container"
    return "linux"


def _secure_boot(machine: Machine) -> bool | None:
    if not machine.exists(_SECURE_BOOT):
        return False
    variable = machine.read_bytes(_SECURE_BOOT)  # four bytes of attributes, then the value
    return variable[4] == 1 if len(variable) > 4 else None
