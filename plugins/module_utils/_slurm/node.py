"""All that gres.conf needs to know of a node. It can be sent to the host that has that file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Optional

from .._errors import Refusal
from .._probe.gpu.gpus import add_answer, read_gpus
from .._probe.gpu.smi import ask_smi
from .._probe.machine import Machine
from .._probe.slurm.cores import cpu_list, read_cores
from .._probe.survey_model import GpuFacts, own_gpus
from .._session.session import Session

Layouts = Mapping[str, Optional[Sequence[str]]]  # by bus id, the MIG profiles that a dry run predicts; None: MIG off
_MINORS = "/proc/driver/nvidia-caps/mig-minors"
_SMI_SECONDS = 120


class Unreadable(Refusal):
    """The driver does not tell what GPUs there are."""


@dataclass
class Device:
    """A whole GPU, or a MIG instance."""

    name: str  # as Slurm detects it
    profile: str | None
    key: str  # as the driver names it: gpu0, or gpu0/gi1/ci0
    files: list[str]
    cores: list[int]  # those that are near it, in Slurm's numbering
    links: list[int] = field(default_factory=list)  # how many NVLinks lead to each GPU; -1 is itself


@dataclass
class Node:
    name: str | None  # None: slurm.conf tells it by the host's name
    hostname: str
    dynamic: str | None = None  # as in Slurmd
    is_wanted: bool = True  # False: its lines are to go
    has_nvml: bool = False
    has_jobs: bool = False
    devices: list[Device] = field(default_factory=list)
    cores: int = 0
    sockets: dict[str, int] = field(default_factory=dict)  # how many, by the field of a Core that counts as one


def device_keys(minor: object, mig_devices: Iterable[Mapping[str, object]] | None) -> list[str]:
    """From a GPU's facts. `mig_devices` is None where MIG is off."""
    if mig_devices is None:
        return [f"gpu{minor}"]
    return [f"gpu{minor}/gi{row['gpu_instance_id']}/ci{row['compute_instance_id']}" for row in mig_devices]


def describe_devices(devices: Iterable[tuple[str, object]]) -> list[str]:
    """From the key and the profile of each, as the install record and the facts have them."""
    return sorted(f"{key}:{profile}" if profile else key for key, profile in devices)


def short_hostname() -> str:
    return os.uname().nodename.partition(".")[0]


def awaits_mig_mode(machine: Machine) -> bool:
    query = "--query-gpu=mig.mode.current,mig.mode.pending"
    modes = machine.within(_SMI_SECONDS).printed("nvidia-smi", query, "--format=csv,noheader")
    return bool(re.search(r"^(Enabled, Disabled|Disabled, Enabled)", modes, re.MULTILINE))


def add_hardware(session: Session, node: Node, layouts: Layouts) -> None:
    machine, gpus = session.machine, _working_gpus(session)
    cores = read_cores(machine)
    node.cores = len(cores)
    node.sockets = {kind: len({getattr(core, kind) for core in cores}) for kind in ("package", "numa_node", "l3_cache")}
    for gpu in gpus:
        cpus = set(cpu_list(machine.read(f"/sys/bus/pci/devices/{gpu.pci_bus_id}/local_cpulist")))
        near = [number for number, core in enumerate(cores) if cpus.intersection(core.cpus)]
        name, file = re.sub(r"[^\w.+-]", "_", str(gpu.name).lower()), f"/dev/nvidia{gpu.minor_number}"
        instances = _instances(machine, gpu, layouts)
        if instances is None:
            peers = gpu.nvlink_peers or {}
            links = [-1 if other is gpu else peers.get(str(other.pci_bus_id), 0) for other in gpus]
            node.devices.append(Device(name, None, f"gpu{gpu.minor_number}", [file], near, links))
        elif not instances:
            session.ledger.warnings.append(f"GPU {gpu.pci_bus_id} is in MIG mode with no instance, so Slurm gets none.")
        for profile, key, files in instances or ():
            node.devices.append(Device(f"{name.partition('-')[0]}_{profile}", profile, key, [file, *files], near))
    if not node.devices:
        raise Refusal(
            "Every GPU is in MIG mode with no instance, so there is nothing for Slurm to schedule.",
            "Set nvidia_gpu_settings_mig to a layout, or to false.",
        )


def _working_gpus(session: Session) -> list[GpuFacts]:
    """In the order of the PCI bus, as Slurm wants them. A GPU that has failed must not just vanish from gres.conf."""
    machine = session.machine.within(_SMI_SECONDS)
    gpus = read_gpus(machine, session.host.gpus)
    answer = ask_smi(machine, [gpu.pci_bus_id for gpu in gpus if gpu.pci_bus_id], nvlinks=len(gpus) > 1)
    fix = "Run the playbook health to see why. Once all GPUs work, run again."
    if answer is None or answer.failure:
        raise Unreadable("gres.conf is left as it is, since nvidia-smi does not list the GPUs.", fix)
    own = own_gpus(add_answer(machine, gpus, answer))
    for gpu in own:
        if gpu.state != "ready" or gpu.minor_number is None or not gpu.name:
            raise Unreadable(f"gres.conf is left as it is, since GPU {gpu.pci_bus_id} does not answer.", fix)
    return own


def _instances(machine: Machine, gpu: GpuFacts, layouts: Layouts) -> list[tuple[str, str, list[str]]] | None:
    """The profile, key and capability files of each. None where MIG is off."""
    if gpu.pci_bus_id in layouts:
        profiles, unknown = layouts[str(gpu.pci_bus_id)], ["/dev/nvidia-caps/(not-known-yet)"]
        return None if profiles is None else [(profile, "new", unknown) for profile in profiles]
    if gpu.mig_mode != "enabled":
        return None
    minors = dict(re.findall(r"^(\S+)/access\s+([0-9]+)", machine.read(_MINORS), re.MULTILINE))
    instances = []
    for row, key in zip(gpu.mig_devices, device_keys(gpu.minor_number, gpu.mig_devices)):
        numbers = [minors.get(key.rpartition("/")[0]), minors.get(key)]
        if not row["profile"] or None in numbers:
            raise Unreadable(
                f"gres.conf is left as it is, since nvidia-smi and {_MINORS} do not describe a MIG instance of GPU"
                f" {gpu.pci_bus_id}.",
                "Run as root, outside any job or container.",
            )
        instances.append((str(row["profile"]), key, [f"/dev/nvidia-caps/nvidia-cap{number}" for number in numbers]))
    return instances


def create_device_files(session: Session, node: Node) -> None:
    """The driver leaves them to the first program that needs one, and slurmd ends if one is missing."""
    for device in (row for row in node.devices if not all(map(session.machine.exists, row.files))):
        gpu, *instance = device.key.split("/")
        session.ledger.run("nvidia-modprobe", "-c", gpu.removeprefix("gpu"))
        for depth in range(len(instance)):
            access = f"/proc/driver/nvidia/capabilities/{gpu}/mig/{'/'.join(instance[: depth + 1])}/access"
            session.ledger.run("nvidia-modprobe", "-f", access)
        if missing := [path for path in device.files if not session.machine.exists(path)]:
            raise Refusal(f"{missing[0]} is missing, and slurmd would not start.", "Install nvidia-modprobe.")
