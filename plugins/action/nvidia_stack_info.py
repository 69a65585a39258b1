"""The controller's part of nvidia_stack_info: variable names, pip requirements and files on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._errors import Refusal, redact
from ..module_utils._plan.flow import as_data
from ..module_utils._plan.typed import read_switch
from ..plugin_utils._bundle_push import BundleAction
from ..plugin_utils._frameworks import frameworks_for_host
from ..plugin_utils._plain import plain
from ..plugin_utils._role_variables import with_container_variables, with_role_variables
from ..plugin_utils._variables import refuse_unknown_variables


class ActionModule(BundleAction):
    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        try:
            refuse_unknown_variables(task_vars or ())
            if task_vars and task_vars.get("ansible_role_name") == "gpufleet.nvidia._stack":
                arguments = with_role_variables(arguments, task_vars, self._templar.template)
                arguments = with_container_variables(arguments, task_vars, self._templar.template)
            arguments["framework"] = frameworks_for_host(plain(arguments.get("framework")))
            for option, name in (("toolkit_version", "cuda_toolkit_version"), ("cudnn_version", "cudnn_version")):
                self._require_controller_files(as_data(name, plain(arguments.get(option))))
        except Refusal as refusal:
            return {"changed": False, "failed": True, "msg": str(refusal)}
        return super().call_module(arguments, task_vars)

    def _require_controller_files(self, value: Any) -> None:
        """Now, since a missing one would otherwise show only after the driver and the toolkit are in."""
        if (
            isinstance(value, Mapping)
            and value.get("src")
            and not read_switch("remote_src", value.get("remote_src", True))
        ):
            try:
                self._find_needle("files", str(value["src"]))
            except AnsibleError:
                raise Refusal(
                    f"The controller has no file {redact(str(value['src']))}.", "Give its absolute path as src."
                ) from None
        for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
            self._require_controller_files(item)
