"""The table that closes the playbook verify, and the results that it writes to files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from statistics import median_high
from typing import Any

from ...module_utils._errors import Refusal
from ...module_utils._options.tables.verify import VERIFY_REPORT
from ...module_utils._verify.model import GPU_KINDS
from .._action import show
from .._fleet import Fleet
from .._output_directory import check_writable, read_directory, write_all
from .outcomes import Outcome, Result, Summary, host_table, outcomes
from .verify_files import render_json, render_junit

_DIRECTORY = str(VERIFY_REPORT["dir"].variable)
_SLOW_SHARE = 0.6  # half the lanes, or the PCIe generation before, gives about 0.5
_DIRECTIONS = {"to_gpu_gb_s": "to the GPU", "from_gpu_gb_s": "from the GPU"}


def _passed(result: Result, kind: str) -> list[Any]:
    return [check for check in result.get("checks", ()) if check["kind"] == kind and check["status"] == "passed"]


def _slow_gpus(hosts: Iterable[Outcome]) -> dict[str, list[str]]:
    by_model: dict[str, list[tuple[str, Any]]] = {}
    for outcome in hosts:
        for check in _passed(outcome.result, "bandwidth"):
            if not check["figures"]["contended"]:  # a job's own copies would count against it
                by_model.setdefault(check["figures"]["name"], []).append((outcome.host, check))
    remarks: dict[str, list[str]] = {}
    for model, gpus in by_model.items():
        usual = {key: median_high(check["figures"][key] for __, check in gpus) for key in _DIRECTIONS}
        for host, check in gpus:
            rates = [
                f"{check['figures'][key]:g} GB/s {words} against {usual[key]:g}"
                for key, words in _DIRECTIONS.items()
                if check["figures"][key] < _SLOW_SHARE * usual[key]
            ]
            if rates:
                remarks.setdefault(host, []).append(
                    f"{check['subject']} is far slower than the usual {model}: {', '.join(rates)}."
                    " Fix: Compare its PCIe width and generation in `nvidia-smi -q` with the others', and reseat it."
                )
    return remarks


def _skips(result: Result) -> Iterator[str]:
    kinds: dict[str, dict[str, None]] = {}
    for check in result.get("checks", ()):
        if check["status"] == "skipped":
            kinds.setdefault(check["reason"], {})[check["kind"]] = None
    return (f"Skipped {', '.join(names)}: {reason}" for reason, names in kinds.items())


def _span(result: Result, key: str) -> str:
    rates = sorted(check["figures"][key] for check in _passed(result, "bandwidth"))
    return "-".join(dict.fromkeys(f"{rate:.1f}" for rate in rates[:1] + rates[-1:])) or "-"


def _verdict(result: Result, slow: bool) -> str:
    if result["failures"]:
        return "failed"
    if not result["passed"]:
        return "nothing checked"
    if slow:
        return "passed, but slow"
    used_gpu = any(_passed(result, kind) for kind in GPU_KINDS)
    return "passed" if used_gpu else "passed, no GPU used"


def table(hosts: Sequence[Outcome]) -> Summary:
    slow = _slow_gpus(hosts)

    def cells(outcome: Outcome) -> list[str]:
        result = outcome.result
        rates = [_span(result, key) for key in _DIRECTIONS]
        return [result.get("summary", "-"), *rates, outcome.trouble or _verdict(result, outcome.host in slow)]

    def remarks(outcome: Outcome) -> list[str]:
        return [*outcome.result.get("failures", ()), *slow.get(outcome.host, ()), *_skips(outcome.result)]

    lines, errors = host_table(hosts, ["CHECKS", "TO GPU GB/S", "FROM GPU GB/S", "RESULT"], cells, remarks)
    errors.update({row.host: " ".join(row.result["failures"]) for row in hosts if row.result.get("failures")})
    return Summary(lines, errors)


def write_files(hosts: Sequence[Outcome], directory: Path) -> list[Path]:
    slow, now = _slow_gpus(hosts), datetime.now(timezone.utc)
    entries = [
        {
            "name": row.host,
            "result": _verdict(row.result, row.host in slow) if row.status == "ok" else row.status,
            "message": " ".join(row.result.get("failures", ())) or row.message,
            "warnings": slow.get(row.host, []),
            "checks": row.result.get("checks", []),
        }
        for row in hosts
    ]
    renderers = {"verify.json": partial(render_json, entries, now), "verify.xml": partial(render_junit, entries, now)}
    return write_all(_DIRECTORY, directory, renderers)


def _directory(fleet: Fleet) -> Path | None:
    given = fleet.variables(fleet.first).read(VERIFY_REPORT)
    return read_directory(_DIRECTORY, given["dir"]) if given else None


def validate(fleet: Fleet) -> None:
    if directory := _directory(fleet):
        check_writable(_DIRECTORY, directory)


def summary(fleet: Fleet) -> Summary:
    hosts = outcomes(fleet, "__verify_result")
    lines, errors = table(hosts)
    try:
        if (directory := _directory(fleet)) and fleet.check_mode:
            lines += ["", "Check mode: no file is written."]
        elif directory:
            lines += ["", *(f"Wrote {path}" for path in write_files(hosts, directory))]
    except Refusal:
        show(lines)  # a full disk must not cost the table too
        raise
    return Summary(lines, errors)
