"""What is wrong with a host, or will be after its next boot."""

from __future__ import annotations

from .._probe.survey_model import Survey
from .problems_driver import driver_problems
from .problems_gpus import fabric_problems, gpu_problems
from .problems_model import SEVERITIES, Problem
from .problems_software import software_problems


def diagnose(survey: Survey) -> list[Problem]:
    """The worst first."""
    problems = [*driver_problems(survey), *gpu_problems(survey), *fabric_problems(survey), *software_problems(survey)]
    return sorted(problems, key=lambda problem: SEVERITIES.index(problem.severity))
