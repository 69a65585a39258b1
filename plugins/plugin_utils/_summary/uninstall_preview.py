"""The table that the playbook uninstall prints before it removes anything."""

from __future__ import annotations

from .._fleet import Fleet
from .outcomes import Summary, outcomes
from .uninstall import table


def summary(fleet: Fleet) -> Summary:
    return table(outcomes(fleet, "__uninstall_plan"), simulated=True)
