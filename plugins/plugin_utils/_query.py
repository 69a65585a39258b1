"""JMESPath expressions over ansible_facts.nvidia_gpu."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..module_utils._errors import Refusal
from ..module_utils._version import numbers
from ._query_check import QUOTING, check

try:
    from jmespath import compile as parse
    from jmespath.exceptions import JMESPathError, JMESPathTypeError
    from jmespath.functions import Functions
    from jmespath.visitor import Options, TreeInterpreter
except ImportError:
    HAS_JMESPATH = False
else:
    HAS_JMESPATH = True

    class _Functions(Functions):
        def call_function(self, function_name: str, resolved_args: list[Any]) -> Any:
            try:
                return super().call_function(function_name, resolved_args)
            except JMESPathTypeError as error:
                # Unknown facts are null: a host with no driver must not break starts_with(driver.loaded_version, ...).
                if error.current_value is None:
                    return None
                raise

    class _Interpreter(TreeInterpreter):
        def visit_comparator(self, node: Mapping[str, Any], value: Any) -> Any:
            left, right = (self.visit(child, value) for child in node["children"])
            # A kernel release has an order, but its flavour counts for equality.
            exact = node["value"] in ("eq", "ne") and "-" in f"{left}{right}"
            if _is_version(left) and _is_version(right) and not exact:  # as text, 9.0 would be newer than 10.0
                parts = min(len(numbers(left)), len(numbers(right)))  # so that 580.95.05 is a 580
                return self.COMPARATOR_FUNC[node["value"]](numbers(left)[:parts], numbers(right)[:parts])
            literals = [{"type": "literal", "value": operand, "children": []} for operand in (left, right)]
            return super().visit_comparator({**node, "children": literals}, value)


MAX_LENGTH = 2000
MAX_DEPTH = 50


def _is_version(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[0-9]+(\.[0-9]+)*(-.*)?", value))


def _fields(node: object) -> set[str]:
    """The names that it reads. * stands for any."""
    if not isinstance(node, dict):
        return set()
    own = {"field": node.get("value"), "value_projection": "*", "current": "*"}.get(node["type"])
    return {name for child in node["children"] for name in _fields(child)} | ({own} if own else set())


def _depth(node: object) -> int:
    return 1 + max(map(_depth, node["children"]), default=0) if isinstance(node, dict) else 0


@lru_cache(maxsize=256)
def _checked_tree(expression: str) -> Any:
    if len(expression) > MAX_LENGTH:
        raise Refusal(f"It is longer than {MAX_LENGTH} characters.", "shorten it.")
    try:
        tree = parse(expression).parsed
        too_deep = _depth(tree) > MAX_DEPTH
    except RecursionError:
        too_deep = True
    except JMESPathError as error:
        position = getattr(error, "lex_position", None)
        place = "" if position is None else f" at character {position + 1}"
        raise Refusal(f"It is not valid JMESPath{place}.", f"use ==, !=, <, >, &&, || and !; {QUOTING}") from None
    if too_deep:
        raise Refusal(f"It is nested more than {MAX_DEPTH} deep.", "simplify it.")
    check(tree, Functions.FUNCTION_TABLE)
    return tree


class Query:
    """A checked expression. `origin` names where the user wrote it, for error messages."""

    def __init__(self, expression: object, origin: str) -> None:
        if not isinstance(expression, str):
            raise Refusal(f"{origin} is not text: {expression!r}.", "write one JMESPath expression, in quotes.")
        if not HAS_JMESPATH:
            raise Refusal(
                f"{origin} needs the Python package jmespath on the controller.",
                f"run `{sys.executable} -m pip install jmespath`, or install your system's python3-jmespath.",
            )
        self._subject = f'{origin} "{expression.strip()[:200]}" cannot be used.'
        try:
            self._tree = _checked_tree(expression.strip())
        except Refusal as refusal:
            raise Refusal(f"{self._subject} {refusal.cause}", refusal.fix) from None
        if origin == "gpufleet_where" and "usage" in self.fields:
            raise Refusal(f"{self._subject} The playbooks do not gather usage.", "select by another fact.")

    @property
    def fields(self) -> set[str]:
        return _fields(self._tree)

    def matches(self, facts: Mapping[str, Any]) -> bool:
        try:
            return bool(_Interpreter(Options(custom_functions=_Functions())).visit(self._tree, facts))
        except (JMESPathError, TypeError, ValueError) as error:
            raise Refusal(f"{self._subject} {error}.", "correct the expression.") from None
