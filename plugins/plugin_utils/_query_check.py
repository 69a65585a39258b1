"""Finds the mistakes that JMESPath answers with null, and so with an empty selection.

The parsed expression is run over the shape of the facts instead of their values, so no host is needed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from ..module_utils._errors import Refusal
from ._fact_shape import ANY, BOOLEAN, NUMBER, STRING, Shape, array, fact_shape

Node = Mapping[str, Any]

QUOTING = "put text in single quotes ('ready'), and numbers, true, false and null in backticks (`8`)."

_PATHS = ("subexpression", "index_expression", "flatten", "projection", "filter_projection")
_FUNCTION_RESULTS = {
    **dict.fromkeys(("abs", "avg", "ceil", "floor", "length", "sum", "to_number"), NUMBER),
    **dict.fromkeys(("contains", "ends_with", "starts_with"), BOOLEAN),
    **dict.fromkeys(("join", "to_string", "type"), STRING),
}


def check(tree: Node, functions: Mapping[str, Any]) -> None:
    """Raise a Refusal if the expression cannot mean what its author meant."""
    result = _Checker(functions).shape_of(tree, fact_shape())
    if not _reads_facts(tree):
        raise Refusal("It reads no fact, so it is the same on every host.", "remove any quotes around the whole of it.")
    if result.item == BOOLEAN:
        raise Refusal(
            "It gives a list of true and false, and any such list counts as true.",
            "put the test in a filter, as in gpus[?contains(name, 'H100')].",
        )


def _reads_facts(node: object) -> bool:
    return isinstance(node, dict) and (node["type"] in ("field", "current") or any(map(_reads_facts, node["children"])))


def _closest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word.lower(), list(known), n=1, cutoff=0.8)), None)


def _literal(value: object) -> Shape:
    if isinstance(value, bool):
        return BOOLEAN
    if isinstance(value, (int, float)):
        return NUMBER
    if isinstance(value, list):
        return array(_literal(value[0]) if value else ANY)
    return STRING if isinstance(value, str) else ANY


def _field(name: str, parent: Shape) -> Shape:
    if parent.kind == "any":
        return ANY
    if name in parent.fields:
        return parent.fields[name]
    if parent.kind == "array":
        raise Refusal(f"A list has no field {name}.", f"look at its items, as in [].{name} or [?{name} == '...'].")
    if parent.kind != "object":
        raise Refusal(f"A {parent.kind} has no field {name}.", f"remove .{name}.")
    if name in ("ansible_facts", "nvidia_gpu"):
        raise Refusal("It is already read inside ansible_facts.nvidia_gpu.", f"leave out {name}.")
    closest = _closest(name, parent.fields)
    advice = f"write {closest}" if closest else f"use one of {', '.join(parent.fields)}"
    raise Refusal(f"There is no field {name}.", f"{advice}. If it is a value, {QUOTING}")


def _item(parent: Shape) -> Shape:
    if parent.kind not in ("array", "any"):
        raise Refusal(f"It uses [...] on a value of type {parent.kind}.", "use brackets only on lists, such as gpus.")
    return parent.item or ANY


def _check_comparable(known: Shape, other: Shape, other_node: Node) -> None:
    if "any" not in (known.kind, other.kind) and known.kind != other.kind:
        is_list = "array" in (known.kind, other.kind)
        raise Refusal(
            f"It compares {known.kind} with {other.kind}, which never matches.",
            "filter the list, as in gpus[?architecture == 'hopper']." if is_list else f"{QUOTING} Versions are text.",
        )
    value = other_node["value"] if other_node["type"] == "literal" else None
    if isinstance(value, str) and known.choices and value not in known.choices:
        closest = _closest(value, known.choices)
        if closest or known.closed:
            advice = f"write '{closest}'." if closest else f"use one of {', '.join(known.choices)}."
            raise Refusal(f"The field is never '{value}'.", advice)


class _Checker:
    def __init__(self, functions: Mapping[str, Any]) -> None:
        self._functions = functions

    def shape_of(self, node: Node, current: Shape) -> Shape:
        kind, children = node["type"], node["children"]
        if kind in _PATHS and children[0]["type"] == "not_expression":
            raise Refusal("! applies only to the first word after it.", "use parentheses: !(driver.reboot_required).")
        if kind == "field":
            return _field(node["value"], current)
        if kind == "literal":
            return _literal(node["value"])
        if kind in ("identity", "current"):
            return current
        if kind in ("subexpression", "index_expression", "pipe"):
            for child in children:
                current = self.shape_of(child, current)
            return current
        if kind == "index":
            return _item(current)
        if kind == "slice":
            return array(_item(current))
        if kind == "flatten":
            item = _item(self.shape_of(children[0], current))
            return item if item.kind == "array" else array(item)
        if kind in ("projection", "filter_projection", "value_projection"):
            source = self.shape_of(children[0], current)
            item = ANY if kind == "value_projection" else _item(source)
            projected, *_condition = (self.shape_of(child, item) for child in children[1:])
            return array(projected)
        if kind == "function_expression":
            return self._call(node["value"], children, current)
        return self._combine(node, [self.shape_of(child, current) for child in children])

    @staticmethod
    def _combine(node: Node, operands: list[Shape]) -> Shape:
        kind, children = node["type"], node["children"]
        if kind == "comparator":
            _check_comparable(operands[0], operands[1], children[1])
            _check_comparable(operands[1], operands[0], children[0])
        if kind in ("comparator", "not_expression"):
            return BOOLEAN
        if kind == "multi_select_dict":
            return Shape("object", {child["value"]: shape for child, shape in zip(children, operands)})
        if kind in ("or_expression", "and_expression") and BOOLEAN in operands:
            _refuse_bare_text(children)
        common = operands[0] if all(shape == operands[0] for shape in operands) else ANY
        return array(common) if kind == "multi_select_list" else common

    def _call(self, name: str, arguments: list[Node], current: Shape) -> Shape:
        if name not in self._functions:
            closest = _closest(name, self._functions)
            advice = f"write {closest}()." if closest else f"use one of {', '.join(sorted(self._functions))}."
            raise Refusal(f"There is no function {name}().", advice)
        signature = self._functions[name]["signature"]
        variadic = signature[-1].get("variadic")
        if len(arguments) < len(signature) or (len(arguments) > len(signature) and not variadic):
            raise Refusal(f"{name}() got {len(arguments)} arguments.", f"give it {len(signature)}.")

        values = [self.shape_of(node, current) for node in arguments if node["type"] != "expref"]
        expressions = [node["children"][0] for node in arguments if node["type"] == "expref"]
        mapped = [self.shape_of(node, _item(values[0] if values else ANY)) for node in expressions]
        kinds = iter(shape.kind for shape in values)
        for node, parameter in zip(arguments, signature):
            kind = "expref" if node["type"] == "expref" else next(kinds)
            accepted = {accepted.partition("-")[0] for accepted in parameter["types"]}
            if accepted and kind != "any" and kind not in accepted:
                raise Refusal(f"{name}() got a value of type {kind}.", f"give it {' or '.join(sorted(accepted))}.")

        if name == "contains":
            _check_comparable(values[0].item or values[0], values[1], arguments[1] if values[0].item else arguments[0])
        if name == "map":
            return array(mapped[0])
        if name in ("max", "min", "max_by", "min_by"):
            return _item(values[0])
        if name in ("reverse", "sort", "sort_by"):
            return values[0]
        return _FUNCTION_RESULTS.get(name, ANY)


def _refuse_bare_text(operands: list[Node]) -> None:
    for node in operands:
        if node["type"] == "literal" and isinstance(node["value"], str):
            raise Refusal(f"'{node['value']}' stands alone beside a test.", "repeat the field: a == 'x' || a == 'y'.")
