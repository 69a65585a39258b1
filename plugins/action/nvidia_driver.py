"""The controller's part of nvidia_driver."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._options.tables.driver import DRIVER_OPTIONS
from ..plugin_utils._step_action import StepAction


class ActionModule(StepAction):
    OPTIONS = DRIVER_OPTIONS

    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        if self._connection.transport == "local":
            arguments["local_connection"] = True
        return super().call_module(arguments, task_vars)
