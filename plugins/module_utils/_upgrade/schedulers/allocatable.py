"""The GPUs that a Kubernetes node offered before its drain. An annotation keeps them, for a later run too."""

from __future__ import annotations

import json
import re
from typing import Any

NOTE = "gpufleet.nvidia/allocatable"
_FACTORS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def _count(quantity: str) -> int:
    """Kubernetes writes 1000 shares of a GPU as 1k."""
    found = re.fullmatch(r"(\d+)([kMG]|[KMG]i|)", quantity)
    return int(found[1]) * _FACTORS[found[2]] if found else int(float(quantity))


def _offered(node: dict[str, Any]) -> dict[str, int]:
    resources = node.get("status", {}).get("allocatable", {})
    return {name: _count(quantity) for name, quantity in resources.items() if name.startswith("nvidia.com/")}


def noted(node: dict[str, Any]) -> dict[str, int] | None:
    text = node["metadata"].get("annotations", {}).get(NOTE)
    return None if text is None else dict(json.loads(text))


def new_note(node: dict[str, Any], is_drained_by_us: bool) -> dict[str, str]:
    """The annotation to set, if any. What a node offers in the middle of an upgrade does not replace it."""
    offered = {name: count for name, count in _offered(node).items() if count}
    serves_again = offered and not node["spec"].get("unschedulable")
    return {NOTE: json.dumps(offered)} if serves_again or (noted(node) is None and not is_drained_by_us) else {}


def missing(node: dict[str, Any], changes_mig: bool = False) -> list[str]:
    offered, before = _offered(node), noted(node)
    # Then there are no counts to compare with. The kubelet still lists what has gone, with 0.
    if before is None or (before and changes_mig):
        return [] if any(offered.values()) else [f"allocatable {name} is 0" for name in offered]
    return [
        f"allocatable {name} is {offered.get(name, 0)} and was {count}"
        for name, count in before.items()
        if offered.get(name, 0) < count
    ]
