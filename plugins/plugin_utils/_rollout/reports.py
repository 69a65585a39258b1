"""What the steps said of a node, as one report, and the reports as tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._system.disk import size_text
from .._outcomes import versions
from .._skips import lacks_python, skipped
from .._table import folded_remarks, render_table
from .batches import Batch
from .progress import Report

Result = Mapping[str, Any]
_PLAN_KEYS = ("work", "before", "after", "kind", "busy", "drains", "reboots", "download_bytes", "incomplete")


def _failure(result: Result) -> str | None:
    return str(result.get("msg") or "It failed.").strip() if result.get("failed") or result.get("unreachable") else None


def planned(plan: Result, scheduler: Result, unread: Result) -> Report | None:
    """None for a node that gpufleet_where leaves out, and for one that is no Linux."""
    if plan.get("skipped") and not unread:
        return None
    report = {key: plan.get(key) for key in _PLAN_KEYS}
    if reason := unread.get("message") if unread.get("status") == "skipped" else lacks_python(plan):
        return {**report, "error": None, "notes": [], "outcome": skipped(reason)}
    error = unread.get("message") or _failure(plan) or _failure(scheduler) or (None if plan else "It was not reached.")
    report["suspect"] = bool(scheduler.get("drained_by_others") or plan.get("faulty"))
    report.update(error=error, notes=list(plan.get("notes", ())), outcome=None)
    if error:
        reached = plan and not plan.get("lost") and unread.get("status") != "unreachable"
        report.update(work=None, outcome="refused" if reached else "unreachable", unserved="bundle" in plan)
    elif plan.get("unhealthy"):
        report.update(outcome="unhealthy", error=plan["unhealthy"])
    elif not report["work"]:
        reason = plan.get("skipped_because")
        report["outcome"] = skipped(reason) if reason else "up to date"
    return report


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
        # Not where the new packages failed as well.
        "only_old_faults": bool(last.get("old_fault")) and not last.get("error"),
    }
    if "next" not in begun:
        return {**report, "outcome": "unreachable" if begun.get("lost") else "refused"}
    if finished.get("outcome") and not finished.get("failed"):
        return {**report, "outcome": finished["outcome"], "seconds_out": finished.get("seconds_out")}
    outcome = "lost" if last.get("lost") else "failed"
    return {**report, "outcome": outcome, "error": report["error"] or "It did not finish.", "out": begun["drains"]}


def _stack(state: Result | None, report: Report) -> str:
    """The driver, and whatever else the upgrade is about."""
    if not state:
        return "?"
    moving = [old != new for old, new in zip(versions(report["before"]), versions(report["after"]))]
    parts = zip(("", "CUDA ", "cuDNN "), versions(state), (moving[0] or not any(moving), *moving[1:]))
    return "; ".join(name + text for name, text, shown in parts if shown)


def _duration(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _row(host: str, report: Report, check_mode: bool) -> list[str]:
    outcome, before = report["outcome"], report["before"]
    after = report.get("now") or (None if outcome in ("lost", "failed") else before)
    if outcome is None and check_mode:
        verbs = {"upgrade": "would upgrade", "rollback": "would roll back", "resume": "would resume"}
        outcome, after = verbs[report["work"]], report["after"]
    seconds = report.get("seconds_out")
    out = "still out" if report.get("out") else "-" if seconds is None else _duration(seconds)
    return [host, _stack(before, report), _stack(after, report), outcome or "not started", out]


def closing_table(reports: Mapping[str, Report], stopped_because: str | None, check_mode: bool) -> list[str]:
    lines = folded_remarks(
        (host, (*report["notes"], report["error"], report["incomplete"])) for host, report in reports.items()
    )
    if stopped_because and any(report["outcome"] is None for report in reports.values()):
        lines += [f"The rollout {'would stop' if check_mode else 'stopped'}: {stopped_because}.", ""]
    header = ["HOST", "BEFORE", "AFTER", "OUTCOME", "OUT OF SERVICE"]
    return lines + render_table(header, (_row(host, report, check_mode) for host, report in reports.items()))


def batch_table(batches: list[Batch], reports: Mapping[str, Report]) -> list[str]:
    def row(number: int, batch: Batch) -> list[str]:
        plans = [reports[host] for host in batch.hosts]
        counts = [str(sum(bool(plan[key]) for plan in plans)) for key in ("drains", "reboots")]
        size = size_text(sum(plan["download_bytes"] or 0 for plan in plans))
        return [str(number), batch.role, *counts, size, ", ".join(batch.hosts)]

    rows = [row(number, batch) for number, batch in enumerate(batches, start=1)]
    return render_table(["ORDER", "KIND", "DRAINS", "REBOOTS", "DOWNLOAD", "NODES"], rows) if rows else []
