"""Variables as `-e name=value` and INI inventories leave them, for options that Ansible would read otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..module_utils._options.parsing import read_switch, split_list
from ..plugin_utils._filter import refusal_as_filter_error
from ..plugin_utils._plain import plain


def _filter(read: Callable[[str, Any], Any]) -> Callable[[Any, str], Any]:
    def apply(value: Any, name: str) -> Any:
        with refusal_as_filter_error():
            return read(name, plain(value))

    return apply


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"as_list": _filter(split_list), "as_switch": _filter(read_switch)}
