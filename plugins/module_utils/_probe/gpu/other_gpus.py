"""GPUs and accelerators of other vendors."""

from __future__ import annotations

import os
import re

from ..machine import Machine
from ..survey_model import OtherGpuFacts

_CLASSES = ("0x03", "0x12")  # display controllers, processing accelerators
_VENDORS = {"1002": "AMD", "8086": "Intel", "1da3": "Habana", "19e5": "Huawei", "1ed5": "Moore Threads"}
# NVIDIA itself, and the console adapters of management controllers and hypervisors.
_NOT_LISTED = ("10de", "1a03", "102b", "18ca", "1234", "1013", "15ad", "1414", "1af4", "1b36", "1d0f", "1ae0", "80ee")
_HUAWEI_CONSOLE = ("19e5", "1711")
_PCI_IDS = ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids")


def read_other_gpus(machine: Machine) -> tuple[OtherGpuFacts, ...]:
    found = [
        (device, machine.read(f"{device}/vendor")[2:], machine.read(f"{device}/device")[2:])
        for device in machine.glob("/sys/bus/pci/devices/*")
        if machine.read(f"{device}/class").startswith(_CLASSES) and not machine.link(f"{device}/physfn")
    ]
    found = [row for row in found if row[1] not in _NOT_LISTED and row[1:] != _HUAWEI_CONSOLE]
    database = next(filter(None, map(machine.read, _PCI_IDS)), "") if found else ""
    gpus = []
    for device, vendor_id, device_id in found:
        vendor, name = _names(database, vendor_id, device_id)
        bound = os.path.basename(machine.link(f"{device}/driver") or "") or None
        gpus.append(OtherGpuFacts(os.path.basename(device), vendor_id, device_id, vendor, name, bound))
    return tuple(gpus)


def _names(database: str, vendor_id: str, device_id: str) -> tuple[str, str]:
    section = re.search(rf"\n{re.escape(vendor_id)}  (.+)((?:\n[\t#].*)*)", database)
    device = re.search(rf"\n\t{re.escape(device_id)}  (.+)", section.group(2)) if section else None
    vendor = _VENDORS.get(vendor_id) or (section.group(1) if section else f"Vendor {vendor_id}")
    return vendor, device.group(1) if device else f"{vendor} device {device_id}"
