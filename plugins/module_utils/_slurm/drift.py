"""Where a node's facts show that gres.conf is not what its variables and its GPUs ask for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .._session.component import Difference
from .node import describe_devices, device_keys


def gres_drift(options: Mapping[str, Any], facts: Mapping[str, Any]) -> Iterator[Difference]:
    written, gpus = facts["record"].get("slurm_gres"), [gpu for gpu in facts["gpus"] if gpu["state"] == "ready"]
    if options["state"] == "absent":
        if written:
            yield Difference("leftover", f"slurm_gres_state is absent, and {written['path']} has this node's lines.")
    elif not written:
        if gpus:
            yield Difference("file", "gpufleet_slurm_gres is true, and gres.conf has not been written for this node.")
    else:
        if gpus and _devices(gpus) != written["devices"]:
            yield Difference("file", f"{written['path']} was written for other GPUs, or for another MIG layout.")
        if (name := str(options["node_name"] or "").strip()) and name != written["node_name"]:
            yield Difference("file", f"{written['path']} names the node {written['node_name']}, and not {name}.")


def _devices(gpus: list[Mapping[str, Any]]) -> list[str]:
    found: list[tuple[str, object]] = []
    for gpu in gpus:
        instances = gpu["mig_devices"] if gpu["mig_mode"] == "enabled" else None
        profiles = [None] if instances is None else [row["profile"] for row in instances]
        found += zip(device_keys(gpu["minor_number"], instances), profiles)
    return describe_devices(found)
