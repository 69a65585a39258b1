"""The one exception that reaches users."""

from __future__ import annotations

from ._secrets import redact


class Refusal(Exception):
    """Something we will not or cannot do: the cause, and what the user can do about it."""

    def __init__(self, cause: str, fix: str) -> None:
        cause, fix = redact(cause), redact(fix)  # here, since it also goes into journals and a scheduler's reasons
        super().__init__(f"{cause} Fix: {fix}")
        self.cause = cause
        self.fix = fix


def tail(output: str, lines: int = 12) -> str:
    """The end of a command's output, where the error is."""
    return "\n".join([line for line in output.splitlines() if line.strip()][-lines:])
