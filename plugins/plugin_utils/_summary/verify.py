"""The table that closes the playbook verify."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from statistics import median_high
from typing import Any

from ...module_utils._verify.model import GPU_KINDS
from .._fleet import Fleet
from .outcomes import Outcome, Result, Summary, host_table, outcomes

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


def summary(fleet: Fleet) -> Summary:
    return table(outcomes(fleet, "__verify_result"))
