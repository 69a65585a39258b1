"""Runs a module with a Python that is new enough, and tells GPU hosts from others where there is none."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ansible.plugins.action import ActionBase

from ..module_utils._errors import Refusal
from ..module_utils._secrets import redact
from ._quick_packing import quick_packing
from ._skips import PYTHON_FIX, lacks_python

if TYPE_CHECKING:
    from ._raw_host import RawHost

_EL8_FIX = (
    "Run gpufleet.nvidia.provision on it without gpufleet_where,"
    " or run `dnf upgrade expat` and `dnf install python3.12` there."
)


def unserved(raw: RawHost, reason: str, why: str = "It has NVIDIA GPUs.") -> dict[str, Any]:
    """A failure like any other, which no playbook takes for a skip."""
    cause, fix = f"{reason} {why}", _EL8_FIX if raw.can_get_python else PYTHON_FIX
    failure = {"changed": False, "failed": True, "msg": f"{cause} Fix: {fix}"}
    return {**failure, "python_problem": [cause, fix], "without_python": raw.facts}


class HostAction(ActionBase):
    """The base of every action that runs a module. A host whose Python works is asked nothing more."""

    python: str | None = None  # for this task alone: the user's other tasks keep their interpreter

    @property
    def interpreter(self) -> str:
        """What the last module ran with, for the tasks of a role that call Ansible's own modules."""
        return str(self._used_interpreter or "auto").removeprefix("#!")

    @quick_packing()
    def _execute_module(self, *args: Any, task_vars: Mapping[str, Any] | None = None, **kwargs: Any) -> Any:
        result = super()._execute_module(*args, task_vars=self._with_python(task_vars), **kwargs)
        reason = lacks_python(result)
        if not reason:
            return result
        try:
            raw = self.read_raw_host(reason)
            if raw.may_use_other_python and raw.python and not self.python:
                self.python = raw.python
                return super()._execute_module(*args, task_vars=self._with_python(task_vars), **kwargs)
            return self.without_python(raw, reason, kwargs.get("module_args") or {}, task_vars or {}) or result
        except Refusal as refusal:
            return {"changed": False, "failed": True, "msg": redact(str(refusal), kwargs.get("module_args"))}

    def without_python(
        self, raw: RawHost, reason: str, arguments: Mapping[str, Any], task_vars: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        """None leaves the module's failure as it is, which the playbooks take for a skip."""
        return unserved(raw, reason) if raw.has_own_gpus else None

    def read_raw_host(self, reason: str) -> RawHost:
        from ._raw_host import SCRIPT, read_raw_host

        answer = self._low_level_execute_command(shlex.join(["/bin/sh", "-c", SCRIPT]), sudoable=False)
        if raw := read_raw_host(answer["stdout"]):
            return raw
        raise Refusal(f"{reason} Its shell did not tell whether it has NVIDIA GPUs.", PYTHON_FIX)

    def _with_python(self, task_vars: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
        if not self.python or task_vars is None:
            return task_vars
        chosen, delegate = {"ansible_python_interpreter": self.python}, self._task.delegate_to
        if not delegate:
            return {**task_vars, **chosen}
        delegated = task_vars["ansible_delegated_vars"]
        return {**task_vars, "ansible_delegated_vars": {**delegated, delegate: {**delegated[delegate], **chosen}}}
