"""A Windows host's GPUs and driver, from its devices and from nvidia-smi."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils._catalog.catalog import Catalog
from ...module_utils._catalog.gpus import generation_of, name_of
from ...module_utils._catalog.releases import driver_reaches
from ...module_utils._catalog.windows import driver_version, for_windows
from ...module_utils._probe.gpu.smi_processes import without_processes
from ...module_utils._probe.gpu.smi_xml import Log, parse_log
from ...module_utils._probe.survey_model import DriverFacts, GpuFacts, OtherGpuFacts, Survey, known_fields

Device = Mapping[str, Any]

_NVIDIA, _SERVICE = "10de", "nvlddmkm"
_VENDORS = {"1002": "AMD", "8086": "Intel"}


def with_gpus(survey: Survey, devices: Sequence[Device], smi: Mapping[str, Any] | None) -> Survey:
    """`smi` is None where nvidia-smi was not asked, or is not there."""
    own = [device for device in devices if _ids(device)[0] == _NVIDIA]
    text = without_processes(smi["stdout"].replace("\r\n", "\n"), len(own)) if smi and smi["rc"] == 0 else None
    log = parse_log(text) if text else Log()
    gpus = _merged([_on_bus(device) for device in own], log.gpus)
    versions = (driver_version(device.get("driver_version") or "") for device in own if _has_driver(device))
    installed = next(filter(None, versions), log.driver_version)
    if log.gpus:
        state = "ready"
    elif smi is None:
        state = "ready" if installed else "absent"
    else:
        state = "unresponsive" if installed else "absent"
    version = log.driver_version or installed
    runs = [row.version for row in for_windows(Catalog()).toolkits if version and driver_reaches(version, row.driver)]
    driver = DriverFacts(
        state=state,
        loaded_version=version if state == "ready" else None,
        installed_version=installed,
        source="windows" if installed else None,
        max_cuda_version=log.cuda_version or next(reversed(runs), None),
    )
    others = (_other(device) for device in devices if _ids(device)[0] in _VENDORS)
    health = survey.health._replace(readings=dict(log.readings))
    return replace(survey, gpus=gpus, other_gpus=tuple(others), driver=driver, faults=log.faults, health=health)


def _ids(device: Device) -> tuple[str, str]:
    found = re.search(r"ven_(\w{4})&dev_(\w{4})", device["ids"].lower())
    return (found[1], found[2]) if found else ("", "")


def _bus_id(device: Device) -> str | None:
    """Windows keeps the PCI domain in the upper bits of the bus number."""
    bus, address = device.get("bus"), device.get("address")
    if not isinstance(bus, int) or not isinstance(address, int):
        return None
    return f"{bus >> 8 & 0xFFFF:04x}:{bus & 0xFF:02x}:{address >> 16:02x}.{address & 0xFFFF:x}"


def _has_driver(device: Device) -> bool:
    return str(device.get("service")).lower() == _SERVICE


def _on_bus(device: Device) -> GpuFacts:
    device_id, service = _ids(device)[1], device.get("service")
    name = device.get("description") if _has_driver(device) else None  # otherwise "3D Video Controller"
    kernel_driver = "nvidia" if _has_driver(device) else service and service.lower()
    return GpuFacts(_bus_id(device), device_id, name or name_of(device_id), kernel_driver=kernel_driver)


def _merged(on_bus: list[GpuFacts], listed: Sequence[GpuFacts]) -> tuple[GpuFacts, ...]:
    gpus = []
    for gpu in listed:
        alike = [row for row in on_bus if row.pci_bus_id == gpu.pci_bus_id]
        elsewhere = [row for row in on_bus if all(row.pci_bus_id != other.pci_bus_id for other in listed)]
        alike += [row for row in elsewhere if gpu.pci_device_id in (row.pci_device_id, None)]
        device = on_bus.pop(on_bus.index(alike[0])) if alike else GpuFacts()
        gpus.append(replace(device, **{**known_fields(gpu), "kernel_driver": "nvidia", "state": gpu.state or "ready"}))
    gpus += [replace(gpu, state="unavailable" if listed and gpu.kernel_driver == "nvidia" else None) for gpu in on_bus]
    return tuple(sorted(map(_with_generation, gpus), key=lambda gpu: gpu.pci_bus_id or ""))


def _with_generation(gpu: GpuFacts) -> GpuFacts:
    row = generation_of(gpu.pci_device_id or "")
    return replace(gpu, architecture=row.architecture, compute_capability=row.capability) if row else gpu


def _other(device: Device) -> OtherGpuFacts:
    vendor, device_id = _ids(device)
    name, service = device.get("description") or f"{_VENDORS[vendor]} device {device_id}", device.get("service")
    return OtherGpuFacts(_bus_id(device) or "", vendor, device_id, _VENDORS[vendor], name, service and service.lower())
