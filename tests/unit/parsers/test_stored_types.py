"""The reader of stored files checks every field, and passes no type that it does not know."""

from __future__ import annotations

from dataclasses import dataclass, make_dataclass

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._stored import DAMAGE, from_stored


@dataclass
class Inner:
    names: tuple[str, ...] = ()


@dataclass
class Outer:
    rows: dict[str, list[Inner]] | None = None


def test_it_builds_what_is_inside():
    assert from_stored(Outer, {"rows": {"a": [{"names": ["b"]}]}}) == Outer({"a": [Inner(("b",))]})


@pytest.mark.parametrize("rows", [[], {"a": None}, {"a": [{"names": "b"}]}, {"a": [{"names": [1]}]}, {"a": [{"b": 1}]}])
def test_damage_shows_at_any_depth(rows):
    with pytest.raises(DAMAGE):
        from_stored(Outer, {"rows": rows})


@pytest.mark.parametrize("annotation", ["set[str]", "bytes", "str | int", "tuple[str, int]"])
def test_an_unknown_type_is_a_mistake_of_ours_and_no_damage(annotation):
    with pytest.raises(NotImplementedError):
        from_stored(make_dataclass("Odd", [("value", annotation)]), {"value": ["a"]})
