"""Reads and writes the JSON files that we store. Damage shows when a file is read, not in the middle of a change."""

from __future__ import annotations

import ast
import json
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from ._errors import Refusal

T = TypeVar("T")


class NewerFormat(Refusal):
    pass


# What reading JSON raises when it is not of the shape that its reader expects.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
CANNOT_READ = (*DAMAGE, NewerFormat)  # for the facts, which report such a file and go on

_PLAIN: dict[str, Any] = {"str": str, "int": int, "float": (int, float), "bool": bool, "Any": object}


def dump_stored(file_format: int, content: Mapping[str, Any], sort_keys: bool = False) -> str:
    return json.dumps({"format": file_format, **content}, indent=1, sort_keys=sort_keys) + "\n"


def load_stored(text: str | bytes, path: str, newest_format: int) -> Any:
    """Refuses a newer format, and raises one of DAMAGE for what is not ours at all."""
    stored = json.loads(text)
    if stored["format"] > newest_format:
        cause = f"{path} has format {stored['format']}, from a newer release of gpufleet.nvidia."
        raise NewerFormat(cause, "Upgrade the collection.")
    return stored


def from_stored(kind: type[T], stored: Any) -> T:
    """Builds a dataclass, and those inside it. Raises one of DAMAGE unless each value has its field's type."""
    types, names = _field_types(kind), vars(sys.modules[kind.__module__])  # type: ignore[arg-type]
    return kind(**{key: _value(key, value, types[key], names) for key, value in stored.items()})


@cache
def _field_types(kind: Any) -> dict[str, ast.expr]:
    """As syntax trees, since Python 3.9 cannot evaluate `str | None`."""
    return {field.name: ast.parse(str(field.type), mode="eval").body for field in fields(kind)}


def _value(key: str, value: Any, annotation: ast.expr, names: Mapping[str, Any]) -> Any:
    def require(kinds: Any) -> Any:
        if not isinstance(value, kinds):
            raise TypeError(f"{key} is of the wrong type")
        return value

    if isinstance(annotation, ast.BinOp) and ast.unparse(annotation.right) == "None":
        return None if value is None else _value(key, value, annotation.left, names)
    if isinstance(annotation, ast.Name) and annotation.id in _PLAIN:
        return require(_PLAIN[annotation.id])
    if isinstance(annotation, ast.Name) and is_dataclass(names.get(annotation.id)):
        return from_stored(names[annotation.id], value)
    if isinstance(annotation, ast.Subscript):
        container, inner = ast.unparse(annotation.value), annotation.slice
        first, last = (inner.elts[0], inner.elts[-1]) if isinstance(inner, ast.Tuple) else (inner, inner)
        if container == "dict":
            return {name: _value(key, item, last, names) for name, item in require(dict).items()}
        if container == "list" or (container == "tuple" and ast.unparse(last) == "..."):
            items = [_value(key, item, first, names) for item in require((list, tuple))]
            return items if container == "list" else tuple(items)
    raise NotImplementedError(f"A stored field cannot have the type {ast.unparse(annotation)}.")
