"""What slurm.conf says of nodes and their GPUs. We only ever read that file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..machine import Machine
from .syntax import expand, gpu_counts, with_includes


class SlurmConf(NamedTuple):
    path: str
    exists: bool
    settings: dict[str, str]  # by their keys in lower case
    nodes: dict[str, dict[str, str]]  # likewise, by the node's name
    names_by_host: dict[str, list[str]]

    def lists(self, key: str, word: str) -> bool:
        return word in self.settings.get(key, "").lower().split(",")

    @property
    def gpu_nodes(self) -> list[str]:
        return [name for name, values in self.nodes.items() if gpu_counts(values.get("gres", ""))]


def read_slurm_conf(machine: Machine, path: str) -> SlurmConf:
    conf = SlurmConf(path, machine.exists(path), {}, {}, {})
    defaults: dict[str, str] = {}
    for __, line in with_includes(machine, path):
        values = line.values
        if next(iter(values), "") != "nodename":
            conf.settings.update(values)
        elif values["nodename"].lower() == "default":
            defaults.update(values)
        else:
            names, values = expand(values["nodename"]), {**defaults, **values}
            conf.nodes.update(dict.fromkeys(names, values))
            hosts = expand(values.get("nodehostname", "")) or names
            for name, host in zip(names, hosts * len(names) if len(hosts) == 1 else hosts):
                conf.names_by_host.setdefault(host, []).append(name)
    return conf


def sockets_and_cores(node: Mapping[str, str]) -> tuple[int, int]:
    """How many sockets Slurm gives the node, and how many cores each has."""

    def number(key: str, otherwise: int = 0) -> int:
        value = node.get(key, "")
        return int(value) if value.isascii() and value.isdigit() and len(value) < 6 and int(value) else otherwise

    boards, cores = number("boards", 1), number("corespersocket", 1)
    by_cpus = number("cpus", number("procs")) // (cores * number("threadspercore", 1))
    return number("socketsperboard") * boards or number("sockets") or by_cpus or boards, cores
