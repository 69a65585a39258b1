"""Lays out a host's simulated PCI devices, for guest/machine.py to show."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from typing import Any

from .packaging import spec
from .system import LabError

NVIDIA = "10de"
CONNECTX_7 = {"vendor": "15b3", "device": "1021", "class": "020700"}


def describe(
    host: str,
    gpus: Sequence[str],
    nvswitch: bool,
    nouveau: str | None,
    secure_boot: bool,
    vfio: Sequence[int] = (),
    lazy_nodes: bool = False,
    minors: Sequence[int] = (),
) -> dict[str, Any]:
    known = spec.load("hardware.yml")
    if unknown := set(gpus) - set(known["gpus"]):
        raise LabError(f"Unknown GPU {', '.join(sorted(unknown))}. Choose from {', '.join(known['gpus'])}.")
    if nouveau not in (None, "idle", "busy"):
        raise LabError(f"nouveau is None, 'idle' or 'busy', not {nouveau!r}.")
    if minors and len(set(minors)) != len(gpus):
        raise LabError("minors needs another number for each GPU.")
    cards = [
        {
            **known["gpus"][model],
            "address": f"0000:{0x18 + 13 * index:02x}:00.0",
            "vendor": NVIDIA,
            "class": "030200",
            "numa_node": 2 * index // len(gpus),
            "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{host}.{index}')}",
            "vfio": index in vfio,
            **({"minor": minors[index]} if minors else {}),
        }
        for index, model in enumerate(gpus)
    ]
    board = cards[0] if nvswitch and cards else {}
    if nvswitch and not {"switches", "bridges"} & set(board):
        raise LabError("Only v100, a100, h100 and b200 boards have NVSwitches.")
    switches = [
        {"address": f"0000:{7 + index:02x}:00.0", "vendor": NVIDIA, "device": board["switch"], "class": "068000"}
        for index in range(int(board.get("switches", 0)))
    ]
    bridges = [
        {**CONNECTX_7, "address": f"0000:06:00.{index}", "manages_switches": index < 2}
        for index in range(int(board.get("bridges", 0)))
    ]
    return {
        "gpus": cards,
        "switches": switches,
        "bridges": bridges,
        "others": known["others"],
        "nouveau": nouveau,
        "secure_boot": secure_boot,
        "lazy_nodes": lazy_nodes,
    }
