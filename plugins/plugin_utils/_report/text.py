"""The report for a terminal."""

from __future__ import annotations

from ...module_utils._catalog.bulletins import KNOWN_UNTIL
from .._summary.table import counted, name_some, render_table
from .findings import Findings
from .hosts import Host

_SHOWN_DRIFT = 20
_HEADER = ("HOST", "STATUS", "GPUS", "DRIVER", "CUDA", "CUDNN", "PROBLEMS")


def _row(host: Host) -> list[str]:
    software = (host.driver, ", ".join(host.toolkits), host.cudnn_by_toolkit)
    return [cell or "-" for cell in (host.name, host.status, host.gpus, *software, ", ".join(host.problem_codes))]


def _security(findings: Findings) -> list[str]:
    lines = ["", f"Security bulletins, known up to {KNOWN_UNTIL}:"]
    for exposure, names in findings.exposed.items():
        label = f"{exposure.subject} is open to {', '.join(exposure.bulletins)} (CVSS {exposure.cvss})"
        lines += [f"  {label}: {name_some(names)}", f"    Fix: {exposure.fix}"]
    lines += [] if findings.exposed else ["  No host is known to be exposed."]
    return lines + [f"  Not fully judged, as {why}: {name_some(names)}" for why, names in findings.not_judged.items()]


def _drift(findings: Findings) -> list[str]:
    lines = []
    for drift, names in list(findings.drift.items())[:_SHOWN_DRIFT]:
        lines += ["", f"drift {drift.kind}, on {counted(len(names), 'host')}"]
        lines += [f"  {name_some(names)}: {drift.message}", f"  Fix: {drift.fix}"]
    if (rest := len(findings.drift) - _SHOWN_DRIFT) > 0:
        lines += ["", f"The JSON file and the page have {counted(rest, 'more case')} of drift."]
    return lines


def render_text(findings: Findings) -> list[str]:
    lines = render_table(_HEADER, map(_row, findings.hosts))
    models = ", ".join(f"{total.gpus:,}x {total.model}" for total in findings.models)
    size = f"{counted(len(findings.hosts), 'host')}, {counted(findings.gpu_count, 'GPU')}"
    lines += ["", f"{size}: {models}" if models else size]
    if findings.where and not findings.hosts:
        lines.append(f"No host matches gpufleet_where: {findings.where}")

    notes = {
        "Not read": [host.name for host in findings.unread],
        "Reboot pending": [host.name for host in findings.pending_reboots],
        **{f"Driver {ended.branch} is past end of life": ended.hosts for ended in findings.ended_branches},
    }
    for row in findings.differences:
        label = f"Unlike their group {row.group} in {row.what} ({row.value}, where most have {row.usual})"
        notes.setdefault(label, []).append(row.host)
    for host in (host for host in findings.hosts if host.status == "skipped"):
        notes.setdefault(f"Skipped ({str(host.reading.message).rstrip('.')})", []).append(host.name)
    lines += [f"{label}: {name_some(names)}" for label, names in notes.items() if names]
    lines += _security(findings)
    lines += _drift(findings)

    for total in findings.problems:
        commonest = total.cases[0]
        lines += [
            "",
            f"{total.severity} {total.code}, on {counted(total.hosts, 'host')}",
            f"  {name_some(commonest.hosts)}: {commonest.message}",
            f"  Fix: {commonest.fix}",
        ]
    return lines
