"""JSON from a disk or a server, where damage has to show as it is read and not in the middle of a change."""

from __future__ import annotations

import json
import re
from dataclasses import fields
from typing import Any, TypeVar

from ._errors import Refusal

T = TypeVar("T")

# What reading JSON raises when it is not of the shape that its reader expects.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

_TYPES: dict[str, Any] = {
    "float": (int, float),
    **{kind.__name__: kind for kind in (str, int, bool, list, tuple, dict)},
}
_ANNOTATION = re.compile(r"(\w+)(?:\[(?:str, (?!\.))?(.+?)(?:, \.\.\.)?\])?( \| None)?")


def load_stored(text: str | bytes, path: str, newest_format: int) -> Any:
    """Refuses a newer format, and raises one of DAMAGE for what is not ours at all."""
    stored = json.loads(text)
    if stored["format"] > newest_format:
        raise Refusal(
            f"{path} has format {stored['format']}, from a newer release of gpufleet.nvidia.", "Upgrade the collection."
        )
    return stored


def checked(record: T) -> T:
    """Raises TypeError unless each field of the dataclass holds what its annotation says."""
    for field in fields(record):  # type: ignore[arg-type]
        if not _fits(getattr(record, field.name), str(field.type)):
            raise TypeError(f"{field.name} is of the wrong type")
    return record


def _fits(value: Any, annotation: str) -> bool:
    found = _ANNOTATION.fullmatch(annotation)
    if not found or found[1] not in _TYPES or (value is None and found[3]):
        return True
    if not isinstance(value, _TYPES[found[1]]):
        return False
    return not found[2] or all(_fits(item, found[2]) for item in (value.values() if found[1] == "dict" else value))
