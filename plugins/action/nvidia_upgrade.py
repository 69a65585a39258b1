"""The controller's part of nvidia_upgrade: who this run is, and whether the run before it is gone."""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping
from typing import Any

from ansible import constants

from ..module_utils._errors import Refusal
from ..module_utils._probe.machine import Machine
from ..plugin_utils._frameworks import frameworks_for_host
from ..plugin_utils._plain import plain
from ..plugin_utils._remote import RescuableAction
from ..plugin_utils._role_variables import with_role_variables


def _this_run() -> dict[str, Any]:
    """Tasks run in children of ansible-playbook. One that outlives it has another parent, and so no claim."""
    host, pid, machine = socket.gethostname(), os.getppid(), Machine()
    return {
        "id": f"{pid} {os.path.basename(constants.DEFAULT_LOCAL_TMP)}",
        "controller": f"{host} {machine.link('/proc/self/ns/pid')}",  # where its pid has a meaning
        "host": host,
        "pid": pid,
    }


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return not Machine().read(f"/proc/{pid}/stat").rpartition(") ")[2].startswith("Z")


def _require_task_files(arguments: Mapping[str, Any]) -> None:
    """Now, since a missing one would otherwise show with a node out of service."""
    for kind, path in (arguments.get("task_files") or {}).items() if arguments.get("scheduler") == "tasks" else ():
        if not os.path.isfile(path):
            raise Refusal(
                f"gpufleet_upgrade_{kind}_tasks names no file on the controller: {path}.",
                "Give both task files, by their absolute paths or relative to where Ansible is started.",
            )


class ActionModule(RescuableAction):
    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        _require_task_files(arguments)
        if task_vars and task_vars.get("ansible_role_name") == "gpufleet.nvidia._upgrade":
            arguments = with_role_variables(arguments, task_vars, self._templar.template)
        run = _this_run()
        arguments.update(framework=frameworks_for_host(plain(arguments.get("framework"))), run=run)
        result = super().call_module(dict(arguments), task_vars)
        owner = result.get("held_by")
        if owner and owner["controller"] == run["controller"] and not _is_alive(int(owner["pid"])):
            result = super().call_module({**arguments, "run": {**run, "follows": owner["id"]}}, task_vars)
        while result.get("next") == "wait" and os.getppid() == run["pid"]:
            result = super().call_module(dict(arguments), task_vars)
        return {**result, "interpreter": self.interpreter}
