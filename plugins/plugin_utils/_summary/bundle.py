"""The lines that close the playbook bundle."""

from __future__ import annotations

from .._fleet import Fleet
from .outcomes import Summary


def summary(fleet: Fleet) -> Summary:
    bundle = fleet.result(fleet.first, "__bundle_result")
    places = " and ".join(filter(None, (bundle["dest"], bundle["tar"])))
    last = "Check mode: nothing was fetched." if fleet.check_mode else f"The bundle is in {places}."
    return Summary([*bundle["summary"], last], {})
