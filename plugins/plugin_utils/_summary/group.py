"""The table that closes the playbook group."""

from __future__ import annotations

from .._fleet import Fleet
from .._groups import is_generated, own_queries
from .outcomes import Summary
from .table import name_some, render_table


def summary(fleet: Fleet) -> Summary:
    own, in_play = own_queries(fleet.value(fleet.first, "gpufleet_groups")), set(fleet.hosts)
    rows = []
    for group in sorted({*filter(is_generated, fleet.groups), *own}):
        members = sorted(in_play.intersection(fleet.groups.get(group, ())))
        if members or group in own:
            rows.append((group, str(len(members)), name_some(members)))
    return Summary(render_table(("GROUP", "SIZE", "HOSTS"), rows), {})
