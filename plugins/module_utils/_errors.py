"""The exceptions that reach users."""

from __future__ import annotations

from ._secrets import redact


class Refusal(Exception):
    """Something we will not or cannot do: the cause, and what the user can do about it."""

    def __init__(self, cause: str, fix: str, output: str = "") -> None:
        cause, fix = redact(cause), redact(fix)  # here, since it also goes into journals and a scheduler's reasons
        super().__init__(f"{cause} Fix: {fix}")
        self.cause = cause
        self.fix = fix
        self.output = redact(output)  # of the program that failed: code may match that, and never our own words


class BundleFault(Refusal):
    """The bundle is the cause, and the message says so."""


def tail(output: str, lines: int = 12) -> str:
    """The end of a command's output, where the error is."""
    return "\n".join([line for line in output.splitlines() if line.strip()][-lines:])
