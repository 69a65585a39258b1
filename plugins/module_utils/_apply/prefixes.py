"""Finds the prefixes of a wish on this host, and reads what they hold."""

from __future__ import annotations

import os
from collections.abc import Callable, Set
from dataclasses import replace

from .._errors import Refusal
from .._plan.placement import Placement
from .._prefix import tree
from .._probe.host import with_software
from .._probe.machine import Machine
from .._probe.model import Host


def located(placement: Placement, conda_executable: str | None) -> Placement:
    prefix, src = (path and os.path.expanduser(path) for path in (placement.prefix, placement.src))
    if prefix and placement.method == "conda":
        from .._prefix.conda_tool import environment_path

        prefix = environment_path(prefix, conda_executable)
    prefix = prefix and os.path.realpath(prefix)
    if prefix in ("/", "/usr", "/usr/local", os.path.expanduser("~")):
        raise Refusal(
            f"{prefix} is shared with other software.", "Give a directory of its own, such as /opt/cuda-12.9."
        )
    return replace(placement, prefix=prefix, src=src)


def with_prefixes(host: Host, homes: Set[str], restore: Callable[[str], None]) -> Host:
    """`restore` first gets each prefix in which a switch was begun."""
    machine = Machine()
    interrupted = sorted(filter(tree.interrupted, {*homes, *machine.glob("/usr/local/cuda-*")}))
    for home in interrupted:
        restore(home)
    if not homes and not interrupted:
        return host
    host = with_software(machine, host, sorted(homes))
    # Half-way through a switch, our own files look like someone else's.
    unclaimed = [row for row in host.toolkits if row.method == "archive" and not row.managed]
    halves = [row for row in unclaimed if tree.interrupted(row.path)]
    return replace(host, toolkits=tuple(row for row in host.toolkits if row not in halves))
