"""Slurm's power saving, which may switch a node off as soon as its drain has left it idle."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..._errors import Refusal
from ..._probe.machine import THIS_MACHINE
from .scheduler import Tool

_GLOBAL = "GLOBAL"  # a partition that has no time of its own
_DEEPEST_INCLUDE = 5
_NODE_SETS_FROM = "24.05"  # before that, one in SuspendExcNodes spares no node
_SPARE_IT = "Add the node by its name to SuspendExcNodes, or DRAIN to SuspendExcStates."


def require_no_power_saving(tool: Tool, node: str) -> None:
    settings = dict(re.findall(r"^(\w+) += (?!\(null\))(\S+)", tool.ask("show", "config"), re.MULTILINE))
    if "SuspendProgram" not in settings:
        return
    shown = tool.ask("show", "node", node)
    partitions = _listed(shown, "Partitions")
    if _is_spared(tool, node, shown, settings):
        return
    times = {name: _suspend_time(tool, name, settings.get("SLURM_CONF", "")) for name in partitions}
    # Slurm takes the longest time of the node's partitions, and the global one only where none has its own.
    own = [time for time in times.values() if time not in (None, _GLOBAL)]
    if all(str(time).isdigit() for time in own or [settings.get("SuspendTime", "")]):
        raise Refusal(
            f"Slurm's power saving may switch {node} off once it is drained, in the middle of the switch.", _SPARE_IT
        )
    if not own and (unknown := [name for name, time in times.items() if time is None]):
        raise Refusal(
            f"Slurm has a SuspendProgram, and does not show whether power saving is on for the partition {unknown[0]}.",
            f"{_SPARE_IT} Or set gpufleet_upgrade_scheduler_host to the host of slurmctld, which has slurm.conf.",
        )


def _listed(shown: str, field: str) -> list[str]:
    return [name for names in re.findall(rf"^\s*{field}=(\S+)", shown, re.MULTILINE) for name in names.split(",")]


def _is_spared(tool: Tool, node: str, shown: str, settings: dict[str, str]) -> bool:
    # An entry with a count spares some of its nodes, and does not say which.
    ranges = [part for part in re.split(r",(?![^\[]*\])", settings.get("SuspendExcNodes", "")) if ":" not in part]
    return (
        "DRAIN" in settings.get("SuspendExcStates", "").upper().split(",")
        or not {*_listed(shown, "Partitions")}.isdisjoint(settings.get("SuspendExcParts", "").split(","))
        or (any(ranges) and _is_among(tool, node, shown, ",".join(ranges), settings))
    )


def _is_among(tool: Tool, node: str, shown: str, nodes: str, settings: dict[str, str]) -> bool:
    """`nodes` may name node sets, which scontrol does not show."""
    names = tool.ask("show", "hostnames", nodes).split()
    knows_sets = settings.get("SLURM_VERSION", "") >= _NODE_SETS_FROM
    return node in names or any(
        row.get("feature") in _listed(shown, "AvailableFeatures")
        or row.get("nodes", "").upper() == "ALL"
        or ("nodes" in row and node in tool.ask("show", "hostnames", row["nodes"]).split())
        for row in _rows(settings.get("SLURM_CONF", ""))
        if knows_sets and row.get("nodeset") in names
    )


def _suspend_time(tool: Tool, partition: str, settings_file: str) -> str | None:
    """Slurm 22.05 obeys a partition's time, and does not show it."""
    if shown := re.search(r"\bSuspendTime=(\S+)", tool.ask("show", "partition", partition)):
        return shown.group(1)
    default = _GLOBAL
    for values in _rows(settings_file):
        if values.get("partitionname") == partition:
            return str(values.get("suspendtime", default))
        if values.get("partitionname", "").upper() == "DEFAULT":
            default = values.get("suspendtime", default)
    return None


def _rows(settings_file: str) -> Iterator[dict[str, str]]:
    for line in _lines(settings_file, os.path.dirname(settings_file), _DEEPEST_INCLUDE):
        yield {key.lower(): value for key, value in re.findall(r'(\w+)\s*=\s*"?([^\s"]+)', line)}


def _lines(path: str, directory: str, depth: int) -> Iterator[str]:
    for line in re.sub(r"\\\s*\n", " ", re.sub(r"#.*", "", THIS_MACHINE.read(path))).splitlines():
        included = re.fullmatch(r"\s*include\s+(\S+)\s*", line, re.IGNORECASE)
        if included is None:
            yield line
        elif depth:
            for file in THIS_MACHINE.glob(os.path.join(directory, included.group(1))):
                yield from _lines(file, directory, depth - 1)
