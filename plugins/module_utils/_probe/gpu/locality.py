"""Each GPU's device file, and the CPUs and network adapters nearest to it. No program is run for this."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from ..machine import Machine
from ..survey_model import GpuFacts

_DEVICES = "/sys/bus/pci/devices"
_NETWORK_CLASSES = ("0x02", "0x0c06")  # network controllers, and older InfiniBand adapters
_DISTANCES = ("PIX", "PXB", "PHB", "NODE", None, "SYS")  # nearest first, as `nvidia-smi topo -m` names them


class _Position:
    """Where a device is in the PCI tree."""

    def __init__(self, machine: Machine, device: str) -> None:
        # The link ends in .../pci0000:16/0000:16:01.0/0000:17:00.0: the host bridge, each port below it, the device.
        found = re.search(r"/(pci[0-9a-f]+:[0-9a-f]{2}/.*)", machine.link(device) or "")
        self.path = found.group(1).split("/") if found else []
        self.numa_node = machine.read(f"{device}/numa_node")

    def distance(self, other: _Position) -> str | None:
        shared = sum(ours == theirs for ours, theirs in zip(self.path, other.path))
        knows_nodes = self.numa_node.isdigit() and other.numa_node.isdigit()
        if knows_nodes and self.numa_node != other.numa_node:
            return "SYS"
        if shared > 1:
            # Below a single switch, each path has only one port of that switch and the device.
            return "PIX" if max(len(self.path), len(other.path)) - shared <= 2 else "PXB"
        if shared:
            return "PHB"
        return "NODE" if knows_nodes else None


def add_locality(machine: Machine, gpus: Sequence[GpuFacts]) -> list[GpuFacts]:
    adapters = _read_adapters(machine) if gpus else []
    located = []
    for gpu in gpus:
        device = f"{_DEVICES}/{gpu.pci_bus_id}"
        located.append(
            replace(
                gpu,
                device_file=None if gpu.minor_number is None else f"/dev/nvidia{gpu.minor_number}",
                local_cpus=machine.read(f"{device}/local_cpulist") or None,
                nearest_nics=_nearest(_Position(machine, device), adapters) if machine.exists(device) else None,
            )
        )
    return located


def _read_adapters(machine: Machine) -> list[tuple[_Position, dict[str, object]]]:
    """Where a host has RDMA adapters, only those: they carry the GPUs' traffic, however near a management port is."""
    adapters: list[tuple[_Position, dict[str, object]]] = []
    for device in machine.glob(f"{_DEVICES}/*"):
        if not machine.read(f"{device}/class").startswith(_NETWORK_CLASSES) or machine.link(f"{device}/physfn"):
            continue
        if (machine.link(f"{device}/driver") or "").endswith("vfio-pci"):
            continue
        interfaces = machine.glob(f"{device}/net/*") or machine.glob(f"{device}/virtio*/net/*")
        names: dict[str, object] = {
            "pci_bus_id": os.path.basename(device),
            "interfaces": [os.path.basename(path) for path in interfaces],
            "rdma_device": next(map(os.path.basename, machine.glob(f"{device}/infiniband/*")), None),
        }
        adapters.append((_Position(machine, device), names))
    return [(position, names) for position, names in adapters if names["rdma_device"]] or adapters


def _nearest(gpu: _Position, adapters: Sequence[tuple[_Position, dict[str, object]]]) -> list[dict[str, object]]:
    distances = [gpu.distance(position) for position, __ in adapters]
    least = min(distances, key=_DISTANCES.index, default=None)
    return [{**names, "distance": least} for (__, names), distance in zip(adapters, distances) if distance == least]
