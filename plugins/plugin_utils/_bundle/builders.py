"""The hosts of a run as a bundle sees them: those that it is for, and those that build it."""

from __future__ import annotations

from typing import Any

from ...module_utils._errors import Refusal
from .._fleet import Fleet
from .._reading import gpu_facts
from .nodes import read_nodes, stack_variables


def described_hosts(fleet: Fleet) -> list[dict[str, Any]]:
    """Each selected host with its facts and its requested versions, as the option `nodes` takes them."""
    return [
        {
            "name": host,
            "facts": gpu_facts(fleet.result(host, "__gpufleet_reading")) or {},
            "wishes": stack_variables(fleet.variables(host)),
        }
        for host in fleet.hosts
        if host in fleet.active and host not in fleet.ignored
    ]


def choose_builders(hosts: list[Any], nodes: object = None) -> list[str]:
    """The first of `hosts` for each system that the bundle is for. That is `nodes`, or else the same hosts."""
    candidates = read_nodes(hosts, [])
    wanted = {node.system for node in (read_nodes(nodes, []) if nodes else candidates)}
    builders = {node.system: node.name for node in reversed(candidates)}
    if not wanted:
        raise Refusal(
            "No host that the bundle is for could be read and has a supported system.",
            "Run the playbook gpufleet.nvidia.report to see why.",
        )
    if lacking := sorted(wanted - set(builders)):
        raise Refusal(
            f"No host of this run can build for {', '.join(lacking)}.",
            "Add a host of that distribution, release and architecture to the inventory. It needs no GPU, and a"
            " container will do.",
        )
    return [builders[system] for system in sorted(wanted)]
