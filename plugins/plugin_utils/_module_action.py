"""The base of the actions whose module runs on a host. It completes the task's options from the variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from ..module_utils._errors import Refusal
from ..module_utils._options.option import Table
from ..module_utils._options.parsing import read_switch
from ..module_utils._secrets import redact
from ._ansible_internals import is_windows, remove_remote_folder
from ._host_python import HostAction
from ._variables import Variables


class ModuleAction(HostAction):
    SHARED: ClassVar[Table] = {}  # whose variables are read for every call
    OPTIONS: ClassVar[Table] = {}  # whose variables are read where the task asks for that
    CHECKS_NAMES = True  # whether a call that reads SHARED refuses a misspelt variable
    _supports_async = True

    def run(self, tmp: None = None, task_vars: Mapping[str, Any] | None = None) -> dict[str, Any]:
        result: dict[str, Any] = super().run(tmp, task_vars)
        self.variables = Variables(task_vars or {}, self._templar.template)
        self.in_background = bool(self._task.async_val and not self._connection.has_native_async)
        self.settings: dict[str, Any] = {}  # for the result: the variables that a role or playbook needs itself
        arguments = dict(self._task.args)
        if host := arguments.pop("variables_of", None):
            from ._fleet import Fleet

            self.variables = Fleet(self, self.variables.raw).variables(str(host))
        try:
            self.from_variables = read_switch("from_variables", arguments.pop("from_variables", False))
            if self.SHARED and self.CHECKS_NAMES:
                from ._variable_names import refuse_misspelt_variables

                refuse_misspelt_variables(self.variables.raw)
            if self.from_variables:
                arguments = self.with_variables(arguments)
            result.update(self.call_module({**self._unset(self.SHARED, arguments), **arguments}, task_vars))
            return {**result, "settings": self.settings} if self.settings else result
        except Refusal as refusal:
            return {"changed": False, "failed": True, "msg": redact(str(refusal), [arguments, self.variables.seen])}
        finally:
            if not self.in_background:
                remove_remote_folder(self)

    def with_variables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a task that says `from_variables`."""
        return {**self._unset(self.OPTIONS, arguments), **arguments}

    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        if is_windows(self):
            from ._windows.entry import run_on_windows

            return run_on_windows(self, arguments, task_vars or {})
        return dict(self._execute_module(module_args=arguments, task_vars=task_vars, wrap_async=self.in_background))

    def _unset(self, table: Table, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """A variable whose option is in the task is not even read."""
        return self.variables.read({name: option for name, option in table.items() if name not in arguments})
