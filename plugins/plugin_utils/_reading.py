"""What a task's registered result says of a host, and what came of asking one for its GPU facts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..module_utils._errors import Refusal
from ..module_utils._secrets import redact
from ._plain import plain
from ._skips import lacks_python


@dataclass(frozen=True)
class Reading:
    status: str  # read, unreachable, failed or skipped
    facts: dict[str, Any] | None = None
    message: str | None = None
    python_problem: list[str] | None = None  # cause and fix, for a host with GPUs and no usable Python


def task_message(result: Mapping[str, Any], if_missing: str) -> str:
    return redact(str(plain(result.get("msg") or if_missing))).removeprefix("Task failed: ").strip()


def failure(result: Mapping[str, Any]) -> tuple[str, str] | None:
    """A status (skipped, unreachable or failed) and its reason. None where the task did not fail."""
    if reason := lacks_python(result):
        return "skipped", reason
    status = next((word for word in ("unreachable", "failed") if result.get(word)), None)
    return (status, task_message(result, "No reason was given.")) if status else None


def gpu_facts(result: Mapping[str, Any]) -> Any:
    """From a result of nvidia_gpu_facts. None where it has none."""
    return result.get("ansible_facts", {}).get("nvidia_gpu")


def from_facts(facts: object, if_missing: str) -> Reading:
    if not isinstance(facts, Mapping):
        return Reading("failed", message=if_missing)
    try:
        return Reading("read", plain(facts))
    except Refusal as refusal:
        return Reading("failed", message=str(refusal))


def from_result(result: Mapping[str, Any]) -> Reading:
    """From the task's own result, because a fact cache still has facts of a host that is down."""
    if failed := failure(result):
        return Reading(failed[0], message=failed[1], python_problem=plain(result.get("python_problem")))
    return from_facts(gpu_facts(result), "The host returned no GPU facts.")
