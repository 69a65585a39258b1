"""The facts' errors as failed checks, so that the facts and cuda_verify never disagree about a host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._diagnose.files import DAMAGE_CODES, LIBRARY_DAMAGED
from .._diagnose.model import ERROR, Problem
from .._diagnose.problems import diagnose
from .._probe.survey_model import Survey
from .model import FAILED, GPU_KINDS, SKIPPED, Check, Options, Verdict

_RELATED = {
    "driver": ("driver", "kernel", "bandwidth"),
    "toolkit": ("toolkit", "toolkit_gpu"),
    "cudnn": ("cudnn", "cudnn_handle"),
    "library": ("library",),
}


def _kind(problem: Problem) -> str:
    if problem.code == LIBRARY_DAMAGED:
        return "library"
    return next((kind for kind in ("toolkit", "cudnn") if problem.code.startswith(kind)), "driver")


def errors_to_check(survey: Survey, options: Options) -> list[Problem]:
    wanted = {"driver": options.wants("driver", *GPU_KINDS), "toolkit": options.wants("toolkit", "toolkit_gpu")}
    wanted["cudnn"] = options.wants("cudnn", "cudnn_handle")
    wanted["library"] = options.wants("library")
    errors = (problem for problem in diagnose(survey) if problem.severity == ERROR and problem.code != "check_failed")
    return [problem for problem in errors if wanted[_kind(problem)]]


def failed_by_facts(survey: Survey, options: Options, checks: Sequence[Check]) -> Iterator[Check]:
    """Those that the checks have not shown already. Damaged files are always named, as they are the cause."""
    failed = {check.kind for check in checks if check.status == FAILED and not check.is_aside}
    driver = next((check.status for check in checks if check.kind == "driver"), None)
    for problem in errors_to_check(survey, options):
        kind = _kind(problem)
        told = not failed.isdisjoint(_RELATED[kind]) or (kind == "driver" and driver == SKIPPED)
        if problem.code in DAMAGE_CODES or not told:
            yield from_problem(problem).of(kind, f"this host ({problem.code})")


def diagnosed(survey: Survey, bus_id: str | None = None) -> Verdict | None:
    """The first cause that the diagnosis has for this GPU, or without one, for the driver."""
    errors = (row for row in diagnose(survey) if row.severity == ERROR and row.code != "check_failed")
    # CUDA works without the network.
    of_driver = (row for row in errors if _kind(row) == "driver" and not row.code.startswith("infiniband"))
    causes = (row for row in of_driver if bus_id is None or bus_id in row.gpus)
    return next(map(from_problem, causes), None)


def from_problem(problem: Problem) -> Verdict:
    return Verdict(FAILED, problem.message, problem.fix, {"problem": problem.code})
