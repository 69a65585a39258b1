"""Tries again after a failure that may pass."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

from ._errors import Refusal

T = TypeVar("T")

MAX_PAUSE = 30


class Transient(Refusal):
    """A failure that may pass, as a mirror's does while it synchronises."""


def retry(retries: int, attempt: Callable[[], T], passing: tuple[type[Refusal], ...] = (Transient,)) -> T:
    for number in range(retries):
        try:
            return attempt()
        except passing:
            time.sleep(min(2**number, MAX_PAUSE))
    return attempt()
