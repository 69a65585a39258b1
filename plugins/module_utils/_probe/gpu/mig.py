"""The MIG layout, which a reload of the module erases. From Hopper on, the mode goes with it."""

from __future__ import annotations

import re
from typing import Any

from ..machine import Machine

# A GPU's instances, each as [profile, first slice, [compute instances' profiles]].
Layout = list[list[Any]]
WHOLE = ""  # in place of a compute instance's profile: the default one, which fills its GPU instance

_GPU_INSTANCE = re.compile(r"^\|\s*(\d{1,4})\s+MIG \S+\s+(\d{1,4})\s+(\d{1,4})\s+(\d{1,4}):\d+", re.MULTILINE)
_COMPUTE_INSTANCE = re.compile(r"^\|\s*(\d{1,4})\s+(\d{1,4})\s+MIG \S+\s+(\d{1,4})\s+(\d{1,4})", re.MULTILINE)


def parse_instances(gpu_instances: str, compute_instances: str, index: str) -> dict[str, list[Any]]:
    """The instances of one GPU, by their id."""
    computes = sorted(_COMPUTE_INSTANCE.findall(compute_instances), key=lambda row: int(row[3]))
    return {
        instance: [int(profile), int(start), [int(row[2]) for row in computes if row[:2] == (gpu, instance)]]
        for gpu, profile, instance, start in _GPU_INSTANCE.findall(gpu_instances)
        if gpu == index
    }


def _ask(machine: Machine, *arguments: str) -> str | None:
    output = machine.run("nvidia-smi", *arguments)
    if output and (output.status == 0 or re.search(r"No .*instances found|: Not Found", output.text)):
        return output.text
    return None


def read_instances(machine: Machine) -> dict[str, dict[str, list[Any]]]:
    """By the GPU's UUID. Empty where they cannot be listed, which takes root."""
    gpus, outer, inner = _ask(machine, "-L"), _ask(machine, "mig", "-lgi"), _ask(machine, "mig", "-lci")
    if gpus is None or outer is None or inner is None:
        return {}
    rows = re.findall(r"^GPU (\d+): .*\(UUID: (\S+)\)", gpus, re.MULTILINE)
    return {uuid: parse_instances(outer, inner, index) for index, uuid in rows}


def read_instances_of(machine: Machine, uuid: str) -> dict[str, list[Any]] | None:
    """Asks one GPU. That also works where a lost GPU spoils the listing of all."""
    outer, inner = (_ask(machine, "mig", "-i", uuid, flag) for flag in ("-lgi", "-lci"))
    if outer is None or inner is None:
        return None
    first = _GPU_INSTANCE.search(outer)
    return parse_instances(outer, inner, first[1]) if first else {}


def count_instances(machine: Machine) -> int:
    """Reads /proc, so it works even where nvidia-smi does not."""
    return len(machine.glob("/proc/driver/nvidia/capabilities/gpu*/mig/gi*"))


def has_instances(machine: Machine) -> bool:
    return count_instances(machine) > 0


def is_part_of(part: Layout, whole: Layout) -> bool:
    """Whether creating more instances leads from the one to the other."""
    computes = {(profile, start): made for profile, start, made in whole}
    return all(
        (profile, start) in computes and computes[profile, start][: len(made)] == made for profile, start, made in part
    )
