"""What a playbook learnt of a host, in words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..module_utils._secrets import redact
from ._plain import plain
from ._skips import not_linux

Outcome = Mapping[str, Any]


def by_host(outcomes: Iterable[Any], hosts: Iterable[str], hostvars: Any = None) -> list[tuple[str, Outcome]]:
    def without_outcome(host: str) -> Outcome:
        reason = hostvars is not None and not_linux(hostvars[host])
        return {"skipped": reason} if reason else {}

    pairs = [(str(host), plain(outcome) or without_outcome(host)) for host, outcome in zip(hosts, outcomes)]
    return [(host, outcome) for host, outcome in pairs if not outcome.get("deselected")]


def trouble(outcome: Outcome) -> str | None:
    plan = outcome.get("plan") or {}
    if outcome.get("skipped"):
        return None
    if not outcome or outcome.get("unreachable") or plan.get("unreachable"):
        return "unreachable"
    return "failed" if outcome.get("error") or plan.get("failed") else None


def error(outcome: Outcome) -> str | None:
    message = outcome.get("error") or ((outcome.get("plan") or {}).get("msg") if trouble(outcome) else None)
    return str(message).strip() if message else None


def task_message(result: Mapping[str, Any], if_missing: str) -> str:
    return redact(str(plain(result.get("msg") or if_missing))).removeprefix("Task failed: ").strip()


def versions(state: Mapping[str, Any]) -> list[str]:
    """Driver, CUDA and cuDNN, from the facts or a plan's before and after."""

    def shortened(items: Iterable[Mapping[str, Any]], parts: int) -> str:
        found = (item["version"] or "?" for item in items if item.get("method") not in ("conda", "pip"))
        return ", ".join(dict.fromkeys(".".join(str(version).split(".")[:parts]) for version in found)) or "-"

    driver = " ".join(filter(None, (state["driver"]["installed_version"], state["driver"]["kernel_modules"])))
    return [driver or "-", shortened(state["toolkits"], 2), shortened(state["cudnn"], 3)]
