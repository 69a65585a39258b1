"""Whether provision has to verify a host. It is `ok` only once its checks have passed and its facts show no error."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from .._diagnose.problems import diagnose
from .._options.parsing import NONE
from .._options.tables.add_ons import PLANNED_ADD_ONS
from .._probe.survey import survey_host
from .._session.planning import is_for_another_kernel
from .._session.session import Session
from .._verify.findings import errors_to_check
from .._verify.history import has_unchecked
from .._verify.model import GPU_KINDS, Options
from .._verify.options import read_options

_FACTS_SECONDS = 20


def plan_verification(session: Session, given: Mapping[str, Any]) -> None:
    """Adds the step `verify` to the dry run's result, and for a host with nothing to change, its problems."""
    result = session.result
    options = read_options(given)
    if _runs_no_driver(session):
        options = replace(options, skip=list(dict.fromkeys([*options.skip, "driver", *GPU_KINDS])))
    steps = [step for part in result["steps"].values() for step in part]
    stack = result["stack"]
    is_due = any(step["state"] != "absent" for step in steps)
    result["problems"] = []
    if not steps and not result["skipped_because"]:
        if _only_verifies(session):
            is_due = True
        elif (
            stack.get("driver")
            or stack.get("toolkits")
            or _leaves_out_installed(session)
            or session.params["environments"]
        ):
            is_due = _read_health(session, replace(options, search_paths=[*options.search_paths, *result["prefixes"]]))
    result["steps"]["verify"] = [{"skip": list(options.skip)}] if is_due else []


def _only_verifies(session: Session) -> bool:
    return not session.params["manage"] and not any(session.params[option] for option in PLANNED_ADD_ONS)


def _leaves_out_installed(session: Session) -> bool:
    """Whether the host has a driver or a toolkit that this run does not manage."""
    has = {"driver": session.host.driver.state != "absent", "toolkit": bool(session.host.toolkits)}
    return any(is_there and part not in session.params["manage"] for part, is_there in has.items())


def _runs_no_driver(session: Session) -> bool:
    """Whether no driver is wanted, it is built for an image's kernel, or WSL2 gets none from Windows."""
    if session.params["driver_state"] == "absent" or is_for_another_kernel(session):
        return True
    is_left_out = "driver" not in session.params["manage"] and not _only_verifies(session)
    is_unwanted = is_left_out or session.requested.driver == NONE
    return (is_unwanted or session.is_wsl2) and session.host.driver.state == "absent"


def _read_health(session: Session, options: Options) -> bool:
    machine = session.machine.within(_FACTS_SECONDS)
    host = None if session.is_wsl2 else session.host  # there the plan has added what Windows tells
    subsets = ("software", "health", "usage")
    survey = survey_host(machine, subsets, options.search_paths, host, options.expected_gpus, platform=options.platform)
    session.result["problems"] = [asdict(problem) for problem in diagnose(survey)]
    has_failed = any(check.fails_the_host for check in survey.failed_checks)
    return has_failed or bool(errors_to_check(survey, options)) or has_unchecked(machine, survey, options)
