"""Polling, with an end."""

from __future__ import annotations

import time
from collections.abc import Callable

from ..system import LabError


def wait_until(what: str, condition: Callable[[], object], timeout: float = 180, pause: float = 0.5) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"Gave up waiting for {what}.")
        time.sleep(pause)
