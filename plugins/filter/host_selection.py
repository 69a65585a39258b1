"""Decides whether a playbook goes on with a host."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..plugin_utils._filter import refusal_as_filter_error
from ..plugin_utils._reading import facts_for, from_result, where_query


def host_selection(result: Mapping[str, Any], where: str | None = None) -> dict[str, Any]:
    if result.get("skipped") and not result.get("unreachable") and not where:
        return {"selected": True, "unread": {}}
    reading = from_result(result)
    with refusal_as_filter_error():
        query = where_query(where)
        facts = reading.facts or facts_for(query, result)
        if facts is None:  # it may come back later in the run, and it may not match
            return {"selected": False, "unread": {"status": reading.status, "message": reading.message}}
        return {"selected": query is None or query.matches(facts), "unread": {}}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"host_selection": host_selection}
