"""The one way to change a host: callers say what to do, and a dry run reports it without doing it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class ChangeSet:
    dry: bool  # say what would change, refuse what would fail, and write nothing
    changes: list[str]  # for the user to read; no decision depends on them
    warnings: list[str]

    def act(self, change: str, action: Callable[[], object]) -> None:
        """Reports a change, and makes it."""
        self.changes.append(change)
        self.do(action)

    def do(self, action: Callable[..., T], *arguments: Any) -> T | None:
        """For a step that needs no line of its own in the report, or that checks a change. None in a dry run."""
        return None if self.dry else action(*arguments)
