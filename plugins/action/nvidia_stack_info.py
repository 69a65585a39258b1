"""The controller's part of nvidia_stack_info: variable names and pip requirements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._errors import Refusal
from ..plugin_utils._frameworks import read_frameworks
from ..plugin_utils._plain import plain
from ..plugin_utils._variables import refuse_unknown_variables


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Mapping[str, Any] | None = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        arguments = dict(self._task.args)
        try:
            refuse_unknown_variables(task_vars or ())
            frameworks = read_frameworks(plain(arguments.get("framework")))
        except Refusal as refusal:
            return {**result, "changed": False, "failed": True, "msg": str(refusal)}
        arguments["framework"] = [{**asdict(wish), "releases": list(wish.releases)} for wish in frameworks]
        try:
            return {**result, **self._execute_module(module_args=arguments, task_vars=task_vars)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
