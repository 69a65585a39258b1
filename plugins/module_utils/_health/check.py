"""Reads a host and judges its health. It changes nothing, and gives no GPU any work."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from .._diagnose.health import CURE_OF, Finding, Health, health_findings, not_checked
from .._diagnose.model import ERROR, Problem
from .._diagnose.problems import diagnose
from .._diagnose.rules import ACTIONS, NONE, REBOOT, REPLACE, RESET
from .._options.tables.health import CHECKS, LINK_CHECKS
from .._probe.machine import Machine
from .._probe.survey import survey_host
from .._probe.survey_model import Survey

_OF_OTHER_SOFTWARE = ("toolkit", "cudnn", "cuda_library", "container", "framework")


def check_health(
    machine: Machine,
    checks: Collection[str] = CHECKS,
    kernel_log: str | None = None,
    expected_gpus: int | None = None,
    platform: str = "auto",
) -> Health:
    survey = survey_host(machine, ("health",), kernel_log=kernel_log, expected_gpus=expected_gpus, platform=platform)
    return judge(survey, checks)


def judge(survey: Survey, checks: Collection[str] = CHECKS) -> Health:
    checks = {*checks, *(LINK_CHECKS if "links" in checks else ())}
    on_gpus = tuple(check for check in survey.failed_checks if not check.place.startswith("/"))
    problems = diagnose(replace(survey, failed_checks=on_gpus))
    # The diagnosis leaves out a symptom whose cause it has found.
    told = {(problem.code, gpu) for problem in problems for gpu in problem.gpus or (None,)}
    findings = [finding for finding in health_findings(survey, checks) if (finding.code, finding.gpu) in told]
    if "driver" in checks:
        own = {finding.code for finding in health_findings(survey)}
        others = (row for row in problems if row.code not in own and not row.code.startswith(_OF_OTHER_SOFTWARE))
        findings += [finding for row in others if row.severity == ERROR for finding in _as_findings(row)]
    findings.sort(key=lambda finding: (finding.severity != ERROR, -ACTIONS.index(finding.action)))
    return Health(tuple(findings), tuple(row for row in not_checked(survey) if row.check in checks), survey.gpus)


def _as_findings(problem: Problem) -> Iterator[Finding]:
    action = next((action for action in (RESET, REBOOT, REPLACE) if CURE_OF[action] == problem.cure), NONE)
    for gpu in problem.gpus or (None,):
        yield Finding(problem.code, "driver", action, ERROR, problem.cure, gpu, problem.message, problem.fix)
