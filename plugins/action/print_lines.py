"""Prints lines without a callback's quoting."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils._action import ControllerAction, show


class ActionModule(ControllerAction):
    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {"lines": {"type": "list", "elements": "str", "required": True}}

    def act(self, arguments: Mapping[str, Any], task_vars: Mapping[str, Any]) -> dict[str, Any]:
        show(arguments["lines"])
        return {"lines": arguments["lines"]}
