"""Decides a node's lines in gres.conf, and its `Gres=`. It reads and writes nothing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._probe.slurm.blocks import files_of, is_gpu
from .._probe.slurm.slurm_conf import SlurmConf, sockets_and_cores
from .._probe.slurm.syntax import UNTYPED, Line, expand, gpu_counts, gres_value, same_gpus
from .node import Device, Node

_PROFILE = re.compile(r"[0-9]+g\.[0-9]+gb", re.IGNORECASE)


class Offer(NamedTuple):
    lines: list[str]
    counts: dict[str, int]  # by type
    detects: bool  # Slurm finds the GPUs itself


def make_offer(
    node: Node, conf: SlurmConf, entry: Mapping[str, str], theirs: Sequence[Line], may_detect: bool
) -> Offer:
    """`entry` is the node's line in slurm.conf, and `theirs` are the site's lines whose place ours take."""
    types = _types(node.devices, gpu_counts(entry.get("gres", "")), theirs)
    counts, sockets = dict(Counter(types)), _sockets(node, conf, entry)
    flags = [_flags(device, theirs) for device in node.devices]
    # From 24.11, Slurm refuses a GPU that it finds near only part of a socket, or near several.
    detection_fits = not sockets or all(
        row.cores in ([], *sockets) or len(row.cores) == node.cores for row in node.devices
    )
    detects = (
        may_detect
        and node.has_nvml
        and detection_fits
        and len(set(flags)) == 1
        and entry.get("state", "").lower() != "cloud"  # slurmctld reads the lines of those, and cannot detect
        and _detected_types(node.devices, counts) == types
    )
    rows: list[dict[str, object]] = [
        {"Type": kind, "Count": count, "Flags": flags[0]} for kind, count in counts.items()
    ]
    if not detects:
        rows = [{**row, "Flags": own} for row, own in zip(_described(node.devices, types, sockets), flags)]
    elif not flags[0]:
        rows = []
    pairs: list[dict[str, object]] = [{"AutoDetect": "nvml" if detects else "off"}]
    pairs += ({"Name": "gpu", **row} for row in rows)
    lines = [" ".join([f"NodeName={node.name}", *(f"{k}={v}" for k, v in row.items() if v)]) for row in pairs]
    return Offer([f"# For slurm.conf: Gres={gres_value(counts)}", *lines], counts, detects)


def gpus_named(line: Line) -> list[str]:
    """The files of the GPUs, or of the one that holds this MIG instance."""
    return expand(line.values.get("multiplefiles", ""))[:1] or files_of(line)


def _flags(device: Device, theirs: Sequence[Line]) -> str:
    own = (line for line in filter(is_gpu, theirs) if device.files[0] in (gpus_named(line) or device.files))
    return next((line.values["flags"] for line in own if "flags" in line.values), "")


def _types(devices: Sequence[Device], configured: Mapping[str, int], theirs: Sequence[Line]) -> list[str]:
    """Users ask for a type by name, so the site's names stay wherever they fit."""
    if list(configured) == [UNTYPED]:
        return [UNTYPED] * len(devices)
    longest_first = sorted(filter(None, configured), key=len, reverse=True)
    by_file = {file: line.values.get("type", "") for line in filter(is_gpu, theirs) for file in files_of(line)}

    def fitting(device: Device) -> str:
        """A name that tells a profile is for that profile alone, and any other for whole GPUs."""
        given = by_file.get(device.files[-1], "").lower()
        for kind in longest_first:
            if kind.lower() == given and not _PROFILE.search(kind) and given not in device.name:
                return kind  # a name of the site's own, such as `small`
        names = (kind for kind in longest_first if kind.lower() in device.name)
        ending = device.profile or ""
        return next((kind for kind in names if kind.lower().endswith(ending)), device.name)

    # Slurm's own rule also lets `h100` stand for instances. That counts only where slurm.conf is written so.
    strict, loose = list(map(fitting, devices)), _detected_types(devices, configured)
    return loose if same_gpus(Counter(loose), configured) and Counter(strict) != configured else strict


def _detected_types(devices: Sequence[Device], configured: Mapping[str, int]) -> list[str]:
    """With AutoDetect, each device takes the longest type that is part of its name and is not used up."""
    left, types = dict(configured), []
    for device in devices:
        fitting = (kind for kind in left if left[kind] > 0 and kind.lower() in device.name)
        types.append(max(fitting, key=len, default=device.name))
        left[types[-1]] = left.get(types[-1], 0) - 1
    return types


def _sockets(node: Node, conf: SlurmConf, entry: Mapping[str, str]) -> list[list[int]]:
    """The cores of each, as Slurm sees them. Empty where that is not how the node is built."""
    if entry and node.dynamic is None:
        count, size = sockets_and_cores(entry)
    else:
        kinds = {"l3cache_as_socket": "l3_cache", "numa_node_as_socket": "numa_node"}
        kind = next((kind for word, kind in kinds.items() if conf.lists("slurmdparameters", word)), "package")
        count = node.sockets.get(kind) or 1
        size = node.cores // count
    fits = size and count * size == node.cores
    return [list(range(start, start + size)) for start in range(0, node.cores, size)] if fits else []


def _described(devices: Sequence[Device], types: Sequence[str], sockets: list[list[int]]) -> list[dict[str, object]]:
    """Slurm takes `Cores` for all devices or for none, and each time exactly one socket."""
    near = [[socket for socket in sockets if not set(socket).isdisjoint(row.cores)] for row in devices]
    has_cores = all(len(found) == 1 for found in near)
    # Links count GPUs by their place, and slurmd sorts them by type.
    is_uniform = len(set(types)) == 1 and all(len(row.links) == len(devices) for row in devices)
    has_links = is_uniform and any(max(row.links) > 0 for row in devices)
    return [
        {
            "Type": kind,
            "MultipleFiles" if row.profile else "File": ",".join(row.files),
            "Cores": "-".join(map(str, sorted({found[0][0], found[0][-1]}))) if has_cores else "",
            "Links": ",".join(map(str, row.links)) if has_links else "",
        }
        for row, kind, found in zip(devices, types, near)
    ]
