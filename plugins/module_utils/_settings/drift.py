"""Where a host's facts differ from the requested GPU settings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from .._options.gpu_settings import COMPUTE_MODE, DEFAULT, ECC, MIG, OFF, POWER_LIMIT, read_rules
from .._plan.mig_layout import as_written
from .._probe.gpu.gpu_settings import SETTINGS
from .._session.component import Difference
from .selection import Identity, requested_for

_FIX = "To change that with a drain, run the playbook gpufleet.nvidia.upgrade."
_NVIDIA = 0x10DE


def settings_drift(options: Mapping[str, Any], facts: Mapping[str, Any]) -> Iterator[Difference]:
    kept = {row["pci_bus_id"]: row for row in facts["record"].get("gpu_settings", ())}
    if options.get("state") == "absent":
        if kept:
            yield Difference("leftover", "nvidia_gpu_settings_state is absent, and each boot still sets the GPUs.")
        return
    own = [gpu for gpu in facts["gpus"] if gpu.get("kernel_driver") != "vfio-pci"]
    driven = [gpu for gpu in own if gpu.get("kernel_driver") == "nvidia"]
    rules = read_rules(options)
    if not all(gpu.get("uuid") and gpu.get("memory_total_mib") for gpu in driven) or (own and not driven):
        fix = "Make the driver work for each GPU, then run again."
        yield Difference("not_checked", "The GPU settings cannot be read.", fix)
        return
    identities = [
        Identity(index, gpu["uuid"], gpu["name"], bool(gpu["mig_mode"]), int(gpu["pci_device_id"], 16) << 16 | _NVIDIA)
        for index, gpu in enumerate(driven)
    ]
    indexes: dict[tuple[str, str], list[str]] = {}
    lost_at_boot = []
    for index, asked in enumerate(requested_for(rules, identities) if driven else ()):
        differing = [pair for pair in _pairs(driven[index], asked) if pair[0] != pair[1]]
        for pair in differing:
            indexes.setdefault(pair, []).append(str(index))
        if not differing and not _is_kept(driven[index], asked, kept.get(driven[index]["pci_bus_id"], {})):
            lost_at_boot.append(str(index))
    if lost_at_boot:
        yield Difference("setting", f"A boot would not give GPU {', '.join(lost_at_boot)} what the variables ask for.")
    for (has, wanted), numbers in indexes.items():
        yield Difference("setting", f"GPU {', '.join(numbers)} has {has}, and the variables ask for {wanted}.", _FIX)


def _devices(names: list[str]) -> str:
    """The facts may have a device's profile without its suffix."""
    plain = (re.sub(r"^([0-9])c\.(?=\1g)|[+-].*", "", name) for name in names)
    return f"MIG {as_written(sorted(plain, reverse=True))}"


def _is_kept(gpu: Mapping[str, Any], asked: Mapping[str, Any], row: Mapping[str, Any]) -> bool:
    """Whether the boot's settings are the requested ones. Only those tell of the locked clocks."""
    values = dict(row.get("values", {}))
    if values.get(MIG, OFF) != OFF:
        values[MIG] = dict(Counter(row["mig_devices"]))
    if POWER_LIMIT in values and asked.get(POWER_LIMIT) == DEFAULT:  # no fact tells the default
        values[POWER_LIMIT] = DEFAULT
    return all(values.get(name) == value for name, value in asked.items() if name != ECC or gpu.get("ecc_mode"))


def _pairs(gpu: Mapping[str, Any], asked: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What it has and what it should have, in words."""
    if MIG in asked:
        has = _devices([str(device.get("profile")) for device in gpu["mig_devices"]])
        wanted = "MIG off" if asked[MIG] == OFF else _devices(list(Counter(asked[MIG]).elements()))
        yield has if gpu["mig_mode"] == "enabled" else "MIG off", wanted
    if asked.get(POWER_LIMIT, DEFAULT) != DEFAULT:
        limit = gpu.get("power_limit_w")
        yield f"power limit {limit:g} W" if limit else "no power limit", f"power limit {asked[POWER_LIMIT]} W"
    if ECC in asked:
        yield f"ECC {gpu.get('ecc_mode') or 'disabled'}", f"ECC {'enabled' if asked[ECC] == '1' else 'disabled'}"
    if COMPUTE_MODE in asked and (mode := gpu.get(COMPUTE_MODE)):
        yield f"compute mode {mode.replace('_', ' ')}", SETTINGS[COMPUTE_MODE].describe(asked[COMPUTE_MODE])
