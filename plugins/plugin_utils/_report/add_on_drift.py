"""Asks each add-on that is on where a host's facts differ from its options."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._options.tables.add_ons import ADD_ONS
from .._add_ons import add_on_options
from .._variables import Variables
from .drift_model import Drift
from .expected import Expected


def add_on_facts(values: Mapping[str, Any]) -> list[str]:
    """The parts of the facts that are compared for a host that sets these variables."""
    in_use = (add_on for add_on in ADD_ONS.values() if any(row.variable in values for row in add_on.rows))
    return [part for add_on in in_use for part in add_on.facts]


def _emptied(variables: Variables) -> dict[str, dict[str, Any]]:
    """An empty list turns its add-on off, but what was on the list is still a leftover."""
    lists = (add_on for add_on in ADD_ONS.values() if len(add_on.asked_by) == 1)
    given = ((add_on, variables.read(add_on.table)) for add_on in lists)
    return {add_on.option: options for add_on, options in given if options.get(add_on.asked_by[0]) in ([], {})}


def add_on_drift(facts: Mapping[str, Any], variables: Variables, expected: Expected) -> Iterator[Drift]:
    if not (asked := {**_emptied(variables), **add_on_options(variables)}):
        return
    from ...module_utils._stack.components import COMPONENTS

    named = [toolkit.version for toolkit in expected.requested.toolkits if toolkit.version[:1].isdigit()]
    for component in COMPONENTS:
        if (add_on := ADD_ONS.get(component.name)) and add_on.option in asked:
            options = {**{name: row.default for name, row in add_on.table.items()}, **asked[add_on.option]}
            options["cuda_versions"] = named
            yield from (Drift(*difference) for difference in component.drift(options, facts, expected.locked))
