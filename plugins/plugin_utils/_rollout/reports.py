"""What the steps said of a node, as one report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .._skips import lacks_python, skipped
from .progress import Report

Result = Mapping[str, Any]
_PLAN_KEYS = ("work", "before", "after", "kind", "busy", "drains", "reboots", "download_bytes", "incomplete")
_REPAIR_KEYS = ("faults", "would")


def _failure(result: Result) -> str | None:
    return str(result.get("msg") or "It failed.").strip() if result.get("failed") or result.get("unreachable") else None


def planned(plan: Result, scheduler: Result, unread: Result) -> Report:
    """From a node's preflight. `unread` says why its facts could not be read for gpufleet_where."""
    report = {key: plan.get(key) for key in (*_PLAN_KEYS, *_REPAIR_KEYS)}
    if reason := unread.get("message") if unread.get("status") == "skipped" else lacks_python(plan):
        return {**report, "error": None, "notes": [], "outcome": skipped(reason)}
    if plan.get("is_sound"):
        scheduler = scheduler if plan["work"] or not _failure(scheduler) else {}  # it need not know a sound node
        report.update(_work_on_sound_node(plan, scheduler))
    error = unread.get("message") or _failure(plan) or _failure(scheduler) or (None if plan else "It was not reached.")
    report["suspect"] = bool(scheduler.get("drained_by_others") or plan.get("faulty"))
    report.update(error=error, notes=list(plan.get("notes", ())), outcome=None, in_service=scheduler.get("in_service"))
    if error:
        reached = plan and not plan.get("lost") and unread.get("status") != "unreachable"
        report.update(work=None, outcome="refused" if reached else "unreachable", unserved="bundle" in plan)
    elif plan.get("unhealthy"):
        report.update(outcome="unhealthy", error=plan["unhealthy"])
    elif not report["work"]:
        reason = plan.get("skipped_because")
        report["outcome"] = skipped(reason) if reason else plan.get("outcome", "up to date")
    return report


def _work_on_sound_node(plan: Result, scheduler: Result) -> Report:
    """Only the scheduler can tell whether a repair has to return it."""
    if scheduler.get("in_service"):
        return {"would": "sound"}
    is_ours = "in_service" in scheduler and not scheduler["drained_by_others"]
    return {"work": "resume", "would": "would test"} if is_ours and not plan["work"] else {}


def reviewed(begun: Result, last: Result, errors: list[str]) -> dict[str, Any]:
    """Whether a node may return to service, and what its scheduler is to be told."""
    errors = [begun["msg"]] if begun.get("failed") else errors
    was_drained = not begun.get("failed") and bool(begun["drains"])
    is_fit = not begun.get("failed") and last.get("next") == "return"
    return {
        "errors": errors,
        "is_fit": is_fit,
        "resumes": was_drained and is_fit,
        # A node that answers with a refusal may be another run's by now.
        "tells_scheduler": was_drained and (not last.get("failed") or "lost" in last),
        "state": "in_service" if is_fit else "closed",
        "was_in_service": last.get("was_in_service", False),
        "gres": last.get("gres") if was_drained and is_fit else None,
        "boot_id": last.get("boot_id", ""),
        "changes_mig": last.get("changes_mig", False),
        "reason": last.get("reason") or f"failed: {last.get('stuck') or next(iter(errors), '')}",
    }


def ended(begun: Result, last: Result, finished: Result, scheduler: Result, failures: Iterable[str]) -> Report:
    """`last` is the latest answer of the node itself before its return, and `failures` what tasks failed with."""
    errors = [last.get("error"), last.get("stuck"), *failures]
    notes = list(last.get("notes", ()))
    if reason := scheduler.get("drained_by_others"):
        notes.append(f"Someone else had taken it out of service ({reason}), so it stays out.")
    report = {
        "error": "\n".join(dict.fromkeys(str(error).strip() for error in errors if error)) or None,
        "notes": notes,
        "checks": last.get("checks"),
        "now": last.get("now"),
        "done": last.get("done"),
        "harmed": bool(last.get("harmed") or (last.get("lost") and "next" in begun)),
        # Not where the new packages failed as well.
        "only_old_faults": bool(last.get("old_fault")) and not last.get("error"),
    }
    if "next" not in begun:
        return {**report, "outcome": "unreachable" if begun.get("lost") else "refused"}
    if finished.get("outcome") and not finished.get("failed"):
        return {**report, "outcome": finished["outcome"], "seconds_out": finished.get("seconds_out")}
    outcome = "lost" if last.get("lost") else last.get("held_as") or "failed"
    return {**report, "outcome": outcome, "error": report["error"] or "It did not finish.", "out": begun["drains"]}
