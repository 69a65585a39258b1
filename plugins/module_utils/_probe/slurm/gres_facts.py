"""A node's lines in gres.conf, for the facts."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..._errors import Refusal
from ..machine import Machine
from .blocks import counted_gpus, find_block
from .slurm_conf import read_slurm_conf
from .slurmd import read_slurmd
from .syntax import gpu_counts, same_gpus, with_includes


def read_gres_facts(machine: Machine, wanted: Mapping[str, str]) -> dict[str, Any]:
    """`wanted` is from the install record. `lines` and `agrees` are None where this host cannot read the files."""
    node, path = wanted.get("node", ""), wanted.get("gres_conf", "")
    facts: dict[str, Any] = {"node_name": node, "path": path, "gres": wanted.get("gres")}
    facts.update(devices=wanted.get("devices", "").split(), lines=None, agrees=None)
    try:
        slurmd = read_slurmd(machine)
        beside = f"{os.path.dirname(path)}/slurm.conf"
        conf = read_slurm_conf(machine, beside if machine.exists(beside) else slurmd.slurm_conf)
        if "gres_host" in wanted and not conf.exists:
            return facts
        lines = [line for __, line in with_includes(machine, path, conf.settings.get("clustername", ""))]
        block = find_block(lines, node, path)
        facts["lines"] = "missing" if not block or not block.lines else "changed" if block.is_edited else "ok"
        if conf.exists and slurmd.dynamic is None:
            offered = (counted_gpus(block.lines) if block else {}) or gpu_counts(wanted.get("gres", ""))
            facts["agrees"] = same_gpus(offered, gpu_counts(conf.nodes.get(node, {}).get("gres", "")))
    except Refusal:
        pass
    return facts
