"""From the request to exact values for each GPU, within the limits that the driver tells."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import Refusal
from .._options.gpu_settings import COMPUTE_MODE, DEFAULT, ECC, MEMORY_CLOCKS, MIG, OFF, POWER_LIMIT, Rule
from .._plan.mig_layout import plan_layout
from .gpus import CLOCKS, ON, Gpu, Targets, layout_of, mig_value
from .selection import Identity, requested_for

_TITLES = {MIG: "MIG", ECC: "ECC", POWER_LIMIT: "power limit", COMPUTE_MODE: "compute mode"}
_NO_MEMORY_LOCK = ("Kepler", "Maxwell", "Pascal", "Volta", "Turing", "Hopper")  # as nvidia-smi's manual says
_LEAVE_OUT = "Leave it out, or give it only to other GPUs with nvidia_gpu_settings_per_gpu."


def _identity(gpu: Gpu) -> Identity:
    device, subsystem = (gpu.reading.details.get(name) for name in ("device_id", "subsystem_id"))
    ids = int(device or "0", 16), int(subsystem, 16) if subsystem else None
    return Identity(gpu.index, gpu.uuid, gpu.model, MIG in gpu.values, *ids)


def find_targets(rules: Sequence[Rule], gpus: Sequence[Gpu]) -> Targets:
    """Where the driver lists its profiles only with MIG on, a layout is just the mode until that is on."""
    requested = requested_for(rules, [_identity(gpu) for gpu in gpus])
    targets = {}
    for gpu, asked in zip(gpus, requested):
        if asked.get(ECC) == "0" and ECC not in gpu.values:
            del asked[ECC]
        if asked:
            targets[gpu.uuid] = {name: _exact(gpu, name, value) for name, value in asked.items()}
    return targets


def _limit(gpu: Gpu, name: str) -> float | None:
    found = re.match(r"[0-9]+(\.[0-9]+)?", gpu.reading.details.get(name, ""))
    return float(found[0]) if found else None


def _exact(gpu: Gpu, name: str, value: Any) -> str:
    if name not in gpu.values:
        raise Refusal(f"{gpu} has no {_TITLES[name]} that can be set.", _LEAVE_OUT)
    if name == MIG and value != OFF:
        return _layout(gpu, value)
    if name == POWER_LIMIT:
        return _power_limit(gpu, value)
    if name in CLOCKS and value != DEFAULT:
        if name == MEMORY_CLOCKS and gpu.reading.details.get("architecture") in _NO_MEMORY_LOCK:
            raise Refusal(f"{gpu} cannot lock its memory clock while it runs.", _LEAVE_OUT)
        if (most := _limit(gpu, f"max_{name}")) and int(value.split(",")[1]) > most:
            raise Refusal(f"{gpu} cannot have the {gpu.describe(name, value)}.", f"Give at most {most:g} MHz.")
        if (least := _limit(gpu, f"min_{name}")) and int(value.split(",")[1]) < least:
            raise Refusal(f"{gpu} cannot have the {gpu.describe(name, value)}.", f"Give at least {least:g} MHz.")
    return str(value)


def _power_limit(gpu: Gpu, value: str) -> str:
    least, most, default = _limit(gpu, "min_power"), _limit(gpu, "max_power"), gpu.reading.defaults.get(POWER_LIMIT)
    if least is None or most is None or default is None:
        raise Refusal(f"{gpu} has no power limit that can be set.", _LEAVE_OUT)
    if value != DEFAULT and not least <= float(value) <= most:
        raise Refusal(f"{gpu} cannot have a power limit of {value} W.", f"Give {least:g} to {most:g}.")
    return default if value == DEFAULT else value


def _layout(gpu: Gpu, counts: Mapping[str, int]) -> str:
    if gpu.profiles:
        return mig_value(plan_layout(counts, gpu.profiles, layout_of(gpu.values[MIG]), str(gpu)))
    if gpu.reading.mig_mode:
        raise Refusal(f"nvidia-smi does not list the MIG profiles of {gpu}.", "Make `nvidia-smi mig -lgip` work.")
    return ON
