"""Refuses a host selection that would not do what it says, before any host is contacted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.utils.vars import load_extra_vars

from ..module_utils._errors import Refusal
from ..plugin_utils._action import ControllerAction
from ..plugin_utils._reading import where_query
from ..plugin_utils._variable_names import refuse_misspelt_variables

_PLAY_KEYWORD_VARIABLES = ("gpufleet_hosts", "gpufleet_serial")


class ActionModule(ControllerAction):
    def act(self, arguments: Mapping[str, Any], task_vars: Mapping[str, Any]) -> dict[str, Any]:
        refuse_misspelt_variables(task_vars)
        extra_vars = load_extra_vars(self._loader)
        _refuse_split_expression(extra_vars)
        where_query(self._templar.template(task_vars.get("gpufleet_where")))

        hostvars = task_vars["hostvars"]
        for host in task_vars["ansible_play_batch"]:
            variables = hostvars[host]
            refuse_misspelt_variables(variables)
            for name in _PLAY_KEYWORD_VARIABLES:
                if name in variables and name not in extra_vars:
                    raise Refusal(
                        f"{name} is set in the inventory, for {host}, where Ansible ignores it.",
                        f"remove it there, and give it with -e {name}=... or in the vars of import_playbook.",
                    )
            if "gpufleet_where" in variables:
                where_query(variables["gpufleet_where"])
        return {}


def _refuse_split_expression(extra_vars: Mapping[str, Any]) -> None:
    """-e cuts name=value at the first space, and what is left of an expression often matches every host."""
    leftovers = any(name == "_raw_params" or not str(name).isidentifier() for name in extra_vars)
    if leftovers and "gpufleet_where" in extra_vars:
        raise Refusal(
            f'-e cut gpufleet_where short at a space, leaving "{extra_vars["gpufleet_where"]}".',
            """quote it twice, as in -e 'gpufleet_where="count > `4`"', or put it in a file and use -e @file.yml.""",
        )
