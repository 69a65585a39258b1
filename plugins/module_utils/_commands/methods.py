"""Keeps the methods that `dataclasses` generates, since compiling them takes a quarter of the command's time."""

from __future__ import annotations

import dataclasses
import marshal
from collections.abc import Iterable
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import Any


def compile_methods(modules: Iterable[tuple[str, str]]) -> bytes:
    """Takes each module's name and source. It runs a copy of each, to see what is generated for its classes."""
    compiled: dict[str, CodeType] = {}

    def record(source: str, *namespaces: Any) -> None:
        compiled[source] = compile(source, "<string>", "exec", dont_inherit=True)
        exec(compiled[source], *namespaces)

    usual = vars(dataclasses).get("exec", exec)
    vars(dataclasses)["exec"] = record
    try:
        for name, source in modules:
            if "\n@dataclass" in source:
                exec(source, {"__name__": name, "__package__": name.rpartition(".")[0]})
    finally:
        vars(dataclasses)["exec"] = usual
    return MAGIC_NUMBER + marshal.dumps(compiled)


def use_methods(content: bytes) -> None:
    """For the classes that are defined from now on. Whatever it lacks is compiled as usual."""
    if content.startswith(MAGIC_NUMBER):
        compiled = marshal.loads(content[len(MAGIC_NUMBER) :])
        vars(dataclasses)["exec"] = lambda source, *namespaces: exec(compiled.get(source, source), *namespaces)
