"""The controller's part of gpufleet_environments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._options.tables.environments import ENVIRONMENTS_MODULE
from ..plugin_utils._frameworks import frameworks_for_host
from ..plugin_utils._plain import plain
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._variables import with_environments


class ActionModule(StepAction):
    OPTIONS = ENVIRONMENTS_MODULE

    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        if not arguments.get("planned"):  # the module then chooses the builds itself
            given = plain({**self._unset({"framework": self.OPTIONS["framework"]}, arguments), **arguments})
            arguments["framework"] = frameworks_for_host(with_environments(given.get("framework"), given))
        return super().call_module(arguments, task_vars)
