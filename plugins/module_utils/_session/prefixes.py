"""Finds the requested prefixes on this host, and reads what they hold."""

from __future__ import annotations

import os
from dataclasses import replace

from .._errors import Refusal
from .._options.placement import Placement
from .._options.requested_stack import RequestedStack
from .._prefix import tree
from .._prefix.journal import WORK
from .._prefix.tree_owner import real_home
from .._probe.host import with_software
from .._probe.model import Host
from .._probe.recorded import is_left_to_a_user
from .._probe.trust import exposure
from .._version import series
from .session import Session


def located(placement: Placement, conda_executable: str | None) -> Placement:
    prefix, src = (path and os.path.expanduser(path) for path in (placement.prefix, placement.src))
    if prefix and placement.method == "conda":
        from .._prefix.conda.tool import environment_path

        prefix = environment_path(prefix, conda_executable)
    link = os.path.abspath(prefix) if prefix and os.path.islink(os.path.abspath(prefix)) else None
    prefix = prefix and real_home(os.path.abspath(prefix))
    if prefix in ("/", "/usr", "/usr/local", os.path.expanduser("~")):
        raise Refusal(
            f"{prefix} is shared with other software.", "Give a directory of its own, such as /opt/cuda-12.9."
        )
    return replace(placement, prefix=prefix, src=src, link=link)


def with_prefixes(session: Session, requested: RequestedStack) -> Host:
    """Restores each prefix in which a switch was interrupted. Another user's counts only if the request names it."""
    machine, host, homes = session.machine, session.host, requested.prefixes
    named = {*homes, *(f"/usr/local/cuda-{series(entry.version)}" for entry in requested.toolkits)}
    usual = [home for home in machine.glob("/usr/local/cuda-*") if tree.interrupted(home)]
    usual = [home for home in usual if home in named or not exposure(f"{home}/{WORK}/journal.json")]
    interrupted = sorted({*filter(tree.interrupted, homes), *usual})
    for home in interrupted:
        if session.privileged or os.access(home, os.W_OK):
            tree.recover(session.context, home)
    if homes or interrupted:
        host = with_software(machine, host, sorted(homes))
    # Half-way through a switch, our own files look like someone else's.
    unclaimed = [row for row in host.toolkits if row.method == "archive" and not row.managed]
    ignored = [row for row in unclaimed if tree.interrupted(row.path)]
    unnamed = [row for row in host.toolkits if not row.default and row.path not in named]
    ignored += [row for row in unnamed if is_left_to_a_user(machine, row.path)]
    return replace(host, toolkits=tuple(row for row in host.toolkits if row not in ignored))
