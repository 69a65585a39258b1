"""What is wrong with a host, or will be after its next boot."""

from __future__ import annotations

from .._probe.survey_model import Survey
from .problems_model import Problem


def diagnose(survey: Survey) -> list[Problem]:
    return []
