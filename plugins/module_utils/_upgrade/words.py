"""Lists in messages."""

from __future__ import annotations

from collections.abc import Iterable


def some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:6]) + (f" and {len(listed) - 6} more" if len(listed) > 6 else "")
