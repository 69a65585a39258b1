"""What came of asking one host for its GPU facts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..module_utils._errors import Refusal
from ._outcomes import task_message
from ._plain import plain
from ._query import Query
from ._skips import lacks_python


@dataclass(frozen=True)
class Reading:
    status: str  # read, unreachable, failed or skipped
    facts: dict[str, Any] | None = None
    message: str | None = None
    lacks_python: bool = False  # and has GPUs


def from_facts(facts: object, if_missing: str) -> Reading:
    if not isinstance(facts, Mapping):
        return Reading("failed", message=if_missing)
    try:
        return Reading("read", plain(facts))
    except Refusal as refusal:
        return Reading("failed", message=str(refusal))


def from_result(result: Mapping[str, Any]) -> Reading:
    """From the task's own result, because a fact cache still has facts of a host that is down."""
    if reason := lacks_python(result):
        return Reading("skipped", message=reason)
    if result.get("unreachable") or result.get("failed"):
        message = task_message(result, "No reason was given.")
        status = "unreachable" if result.get("unreachable") else "failed"
        return Reading(status, message=message, lacks_python="without_python" in result)
    return from_facts(result.get("ansible_facts", {}).get("nvidia_gpu"), "The host returned no GPU facts.")


def where_query(expression: object) -> Query | None:
    return None if expression in (None, "") else Query(plain(expression), "gpufleet_where")


def facts_for(query: Query | None, result: Mapping[str, Any]) -> dict[str, Any] | None:
    """What the shell of a GPU host without Python has told, if that is all that the query asks about."""
    facts = plain(result.get("without_python"))
    if not facts or query is None:
        return None
    from ._raw_host import KNOWN_FACTS

    unknown = {name for gpu in facts["gpus"] for name, value in gpu.items() if value is None} - {"kernel_driver"}
    return facts if query.fields <= KNOWN_FACTS - unknown else None
