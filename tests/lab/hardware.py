"""Lays out a host's simulated PCI devices, for guest/machine.py to show."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from typing import Any

from .packaging import spec
from .system import LabError

NVIDIA = "10de"


def describe(host: str, gpus: Sequence[str], nvswitch: bool, nouveau: str | None, secure_boot: bool) -> dict[str, Any]:
    known = spec.load("hardware.yml")
    if unknown := set(gpus) - set(known["gpus"]):
        raise LabError(f"Unknown GPU {', '.join(sorted(unknown))}. Choose from {', '.join(known['gpus'])}.")
    if nouveau not in (None, "idle", "busy"):
        raise LabError(f"nouveau is None, 'idle' or 'busy', not {nouveau!r}.")
    cards = [
        {
            **known["gpus"][model],
            "address": f"0000:{0x18 + 13 * index:02x}:00.0",
            "vendor": NVIDIA,
            "class": "030200",
            "numa_node": 2 * index // len(gpus),
            "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{host}.{index}')}",
        }
        for index, model in enumerate(gpus)
    ]
    if nvswitch and not (cards and "switch" in cards[0]):
        raise LabError("Only v100, a100 and h100 boards have NVSwitches on the PCI bus.")
    switches = [
        {"address": f"0000:{7 + index:02x}:00.0", "vendor": NVIDIA, "device": cards[0]["switch"], "class": "068000"}
        for index in range(int(cards[0]["switches"]) if nvswitch else 0)
    ]
    return {
        "gpus": cards,
        "switches": switches,
        "others": known["others"],
        "nouveau": nouveau,
        "secure_boot": secure_boot,
    }
