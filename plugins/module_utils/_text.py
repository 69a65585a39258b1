"""Lists in messages."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_NAMED = 5


def some(items: Iterable[object]) -> str:
    """a, b, c, d, e and 12 more"""
    names = [str(item) for item in items]
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else "")
