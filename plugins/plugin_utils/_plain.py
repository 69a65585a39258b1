"""Turns Ansible's tagged, lazy and unsafe values into Python's own types."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._errors import Refusal

MAX_DEPTH = 32
_SCALARS = frozenset((str, int, float, bool, type(None)))


def plain(value: Any, depth: int = 0) -> Any:
    """JMESPath goes by the exact type of a value, so a subclass of str or list is of no use to it."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if depth > MAX_DEPTH:
        raise Refusal(f"The facts are nested more than {MAX_DEPTH} deep.", "gather them again with nvidia_gpu_facts.")
    if isinstance(value, Mapping):
        return {plain(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else str(value)
