"""The report for programs and spreadsheets."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ...module_utils._catalog.bulletins import KNOWN_UNTIL
from .._summary.table import printable
from .drift_model import NOT_CHECKED
from .findings import Findings
from .hosts import Host

FORMAT = 1

_COLUMNS: dict[str, Callable[[Host], object]] = {
    "host": lambda host: host.name,
    "status": lambda host: host.status,
    "groups": lambda host: " ".join(host.groups),
    "gpu_count": lambda host: len(host.models) if host.was_read else None,
    "gpus": lambda host: host.gpus,
    "gpu_memory_mib": lambda host: sum(host.memory_mib) or None,
    "driver": lambda host: host.driver,
    "driver_state": lambda host: host.driver_state,
    "kernel_modules": lambda host: host.kernel_modules,
    "cuda": lambda host: " ".join(host.toolkits),
    "default_cuda": lambda host: host.default_toolkit,
    "cudnn": lambda host: " ".join(host.cudnn),
    "os": lambda host: host.system,
    "kernel": lambda host: host.kernel,
    "reboot_required": lambda host: host.reboot_required if host.was_read else None,
    "next_boot_ok": lambda host: host.next_boot_ok,
    "problems": lambda host: " ".join(host.problem_codes),
    "message": lambda host: host.reading.message,
    "bulletins": lambda host: " ".join(_bulletins(host)),
    "cvss": lambda host: host.cvss,
    "security_fix": lambda host: " ".join(f"{row.product}={row.move_to or 'none'}" for row in host.exposures),
    "drift": lambda host: " ".join(dict.fromkeys(row.kind for row in host.drift)),
}


def _bulletins(host: Host) -> list[str]:
    return [number for row in host.exposures for number in row.bulletins] + ["unknown"] * bool(host.not_judged)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = "" if value is None else printable(str(value))
    # Spreadsheets run such a cell as a formula, even a quoted one.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def render_csv(findings: Findings) -> str:
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(_COLUMNS)
    writer.writerows([_cell(value_of(host)) for value_of in _COLUMNS.values()] for host in findings.hosts)
    return output.getvalue()


def totals(findings: Findings) -> dict[str, int]:
    return {
        "hosts": len(findings.hosts),
        "gpus": findings.gpu_count,
        "not_read": len(findings.unread),
        "errors": sum(host.status == "error" for host in findings.hosts),
        "warnings": sum(host.status == "warning" for host in findings.hosts),
        "pending_reboots": len(findings.pending_reboots),
        "exposed": sum(bool(host.exposures) for host in findings.hosts),
        "drifted": sum(any(row.kind != NOT_CHECKED for row in host.drift) for host in findings.hosts),
    }


def _host_entry(host: Host) -> dict[str, Any]:
    return {
        "name": host.name,
        "status": host.status,
        "message": host.reading.message,
        "groups": list(host.groups),
        "facts": host.reading.facts,
    }


def render_json(findings: Findings) -> str:
    summary = {
        "format": FORMAT,
        "title": findings.title,
        "generated_at": f"{findings.generated_at:%Y-%m-%dT%H:%M:%SZ}",
        "where": findings.where,
        "cached": findings.cached,
        "totals": totals(findings),
        "models": [asdict(total) for total in findings.models],
        "drivers": findings.drivers,
        "cuda": findings.toolkits,
        "differences": [asdict(difference) for difference in findings.differences],
        "problems": [asdict(total) for total in findings.problems],
        "pending_reboots": [host.name for host in findings.pending_reboots],
        "end_of_life": [asdict(ended) for ended in findings.ended_branches],
        "exposed": [{**asdict(exposure), "hosts": names} for exposure, names in findings.exposed.items()],
        "not_judged": [{"why": why, "hosts": names} for why, names in findings.not_judged.items()],
        "bulletins_until": KNOWN_UNTIL,
        "drift": [{**drift._asdict(), "hosts": names} for drift, names in findings.drift.items()],
    }
    # One host a line suits diff and grep, and `indent` would switch off the encoder's fast path.
    head = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in summary.items())
    hosts = ",\n".join(f"    {json.dumps(_host_entry(host))}" for host in findings.hosts)
    return f'{{\n{head}  "hosts": [\n{hosts}\n  ]\n}}\n'
