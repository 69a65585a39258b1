"""Lists and mappings that arrive as text, which is what `-e name=value` and INI inventories make of them."""

from __future__ import annotations

import json
import re
from typing import Any

from .._errors import Refusal

MAX_LENGTH = 20000
MAX_DEPTH = 8

# JSON, Python's and YAML's inline forms. As in YAML, a colon with no space after it is part of a bare word.
_TOKEN = re.compile(
    r"""\s*([\[\]{},:]|"(?:[^"\\]|\\.)*"|'[^']*'|(?:[^\s\[\]{},:]|:(?![\s\[\]{},"'])|\s+(?=[^\s\[\]{},:]))+)"""
)
_CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}


def as_data(name: str, value: Any) -> Any:
    """Any other value as it is. Numbers stay text, so that 9.10 keeps its zero."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    tokens = _TOKEN.findall(value[:MAX_LENGTH])[::-1]
    try:
        data = _read(tokens, 1)
        if not tokens and len(value) <= MAX_LENGTH:
            return data
    except (IndexError, ValueError):
        pass
    # Not quoted back, as it may hold a password.
    raise Refusal(
        f"{name} starts as a list or a mapping, but is not a valid one"
        f" of up to {MAX_LENGTH} characters and {MAX_DEPTH} levels.",
        "Close every bracket and quote. -e cuts name=value at a space: quote the value twice, or use -e @file.yml.",
    )


def _read(tokens: list[str], depth: int) -> Any:
    token = tokens.pop()
    if token not in "[{":
        return _CONSTANTS.get(token, _text(token))
    if depth > MAX_DEPTH:
        raise ValueError
    items, closing = [], "]" if token == "[" else "}"
    while tokens[-1] != closing:
        if token == "[":
            items.append(_read(tokens, depth + 1))
        else:
            key, colon = _text(tokens.pop()), tokens.pop()
            if colon != ":":
                raise ValueError
            items.append((key, _read(tokens, depth + 1)))
        if tokens[-1] != closing and tokens.pop() != ",":
            raise ValueError
    tokens.pop()
    return items if token == "[" else dict(items)


def _text(token: str) -> str:
    quote = token[0] if token[0] in "\"'" else ""
    if token in "[]{},:" or (quote and not token[1:].endswith(quote)):
        raise ValueError
    return str(json.loads(token)) if quote == '"' else token[1:-1] if quote else token
