"""One host as the report sees it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils._catalog.catalog import Catalog
from ...module_utils._version import numbers
from .._reading import Reading
from .._skips import PYTHON_FIX, advice
from .._summary.cudnn_pairs import cudnn_by_toolkit, in_version_order
from .._summary.table import describe_gpus, model_of
from .drift_model import Drift
from .exposure import Exposure, ExposureFinder, why_not_judged

SEVERITIES = ("error", "warning", "info")
STATUSES = ("unreachable", "failed", "error", "warning", "ok", "no GPU", "skipped")  # the worst first
_BY_OUR_CATALOG = ExposureFinder(Catalog())


@dataclass(frozen=True)
class Problem:
    severity: str
    code: str
    message: str
    fix: str


@dataclass(frozen=True)
class Host:
    """Every value is text from an untrusted machine. Unknown is empty."""

    name: str
    groups: Sequence[str]
    reading: Reading
    status: str
    problems: tuple[Problem, ...] = ()
    gpus: str = ""
    models: tuple[str, ...] = ()  # one for each GPU
    memory_mib: tuple[int, ...] = ()  # likewise
    driver: str = ""
    driver_state: str = ""
    installed_driver: str = ""
    kernel_modules: str = ""
    toolkits: tuple[str, ...] = ()
    default_toolkit: str = ""
    cudnn: tuple[str, ...] = ()
    cudnn_by_toolkit: str = ""
    system: str = ""
    kernel: str = ""
    platform: str = ""
    reboot_required: bool = False
    next_boot_ok: bool | None = None
    exposures: tuple[Exposure, ...] = ()
    not_judged: str = ""  # why it may be open to more bulletins than those
    drift: tuple[Drift, ...] = ()

    @property
    def was_read(self) -> bool:
        return self.reading.facts is not None

    @property
    def cvss(self) -> float | None:
        return max((exposure.cvss for exposure in self.exposures), default=None)

    @property
    def problem_codes(self) -> list[str]:
        return list(dict.fromkeys(problem.code for problem in self.problems))


def natural_order(name: str) -> list[tuple[int, str]]:
    """gpu9 before gpu10."""
    return [(len(part), part) if part.isdigit() else (0, part) for part in re.split(r"([0-9]+)", name)]


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _versions(copies: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
    versions = {_text(copy.get("version")) or "unknown" for copy in copies}
    return tuple(sorted(versions, key=lambda version: (numbers(version), version)))


def _problem(found: Mapping[str, Any]) -> Problem:
    severity = found.get("severity")
    code, message, fix = (_text(found.get(key)) for key in ("code", "message", "fix"))
    return Problem(severity if severity in SEVERITIES else "error", code, message, fix)


def _read_host(
    name: str, groups: Sequence[str], reading: Reading, facts: Mapping[str, Any], finder: ExposureFinder
) -> Host:
    gpus, driver, system = facts["gpus"], facts["driver"], facts.get("host") or {}
    toolkits = facts.get("toolkits") or ()
    problems = sorted(map(_problem, facts.get("problems") or ()), key=lambda found: SEVERITIES.index(found.severity))
    worst = problems[0].severity if problems else "info"
    version = _text(driver.get("loaded_version") or driver.get("installed_version"))
    numbers(version)  # a version too long to be a number is better found here than in the totals
    return Host(
        name,
        groups,
        reading,
        status=worst if worst != "info" else "ok" if gpus else "no GPU",
        problems=tuple(problems),
        gpus=describe_gpus(gpus),
        models=tuple(map(model_of, gpus)),
        memory_mib=tuple(int(gpu.get("memory_total_mib") or 0) for gpu in gpus),
        driver=version,
        driver_state=_text(driver.get("state")),
        installed_driver=_text(driver.get("installed_version")),
        kernel_modules=_text(driver.get("kernel_modules")),
        toolkits=_versions(toolkits),
        default_toolkit=next((_text(toolkit.get("version")) for toolkit in toolkits if toolkit.get("default")), ""),
        cudnn=_versions(facts.get("cudnn") or ()),
        cudnn_by_toolkit=cudnn_by_toolkit(in_version_order(toolkits), in_version_order(facts.get("cudnn") or ())),
        system=f"{_text(system.get('distribution'))} {_text(system.get('release'))}".strip(),
        kernel=_text(system.get("kernel")),
        platform=_text(system.get("platform")),
        reboot_required=bool(driver.get("reboot_required")),
        next_boot_ok=None if driver.get("next_boot_ok") is None else bool(driver["next_boot_ok"]),
        exposures=finder.find(facts),
        not_judged=why_not_judged(facts),
    )


_UNREAD_FIXES = {
    "unreachable": "Check that the host is up and that Ansible can log in to it.",
    "failed": "Run gpufleet.nvidia.nvidia_gpu_facts on the host with -vvv.",
}


def describe_host(name: str, groups: Sequence[str], reading: Reading, finder: ExposureFinder = _BY_OUR_CATALOG) -> Host:
    if reading.facts is not None:
        try:
            return _read_host(name, groups, reading, reading.facts, finder)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):  # one host must not cost the report
            reading = Reading("failed", message="Its facts do not have the shape that nvidia_gpu_facts gives them.")
    if reading.status == "skipped":  # it has no GPU, but may have toolkits that the report then lacks
        told = (Problem("warning", "python_unusable", reading.message or "", PYTHON_FIX),)
        return Host(name, groups, reading, reading.status, told if advice(reading.message) else ())
    if reading.python_problem:
        message, fix = reading.python_problem
        return Host(name, groups, reading, reading.status, (Problem("error", "python_unusable", message, fix),))
    code = "unreachable" if reading.status == "unreachable" else "facts_not_read"
    problem = Problem("error", code, reading.message or "", _UNREAD_FIXES[reading.status])
    return Host(name, groups, reading, reading.status, (problem,))
