"""The one exception that reaches users, and the scrubbing of what they see."""

from __future__ import annotations

import re

# Greedy up to the last @ of the authority, because people leave an @ in a password unescaped.
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]+")  # signed links carry their secret there


class Refusal(Exception):
    """Something we will not or cannot do: the cause, and what the user can do about it."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause} Fix: {fix}")
        self.cause = cause
        self.fix = fix


def redact(text: str) -> str:
    return _QUERY.sub(r"\1?********", _CREDENTIALS.sub("********@", text))


def tail(output: str, lines: int = 12) -> str:
    """The end of a command's output, where the error is."""
    return "\n".join([line for line in output.splitlines() if line.strip()][-lines:])
