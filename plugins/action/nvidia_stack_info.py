"""The controller's part of nvidia_stack_info: the variables, pip requirements, files, and a host without Python."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar

from ansible.errors import AnsibleError

from ..module_utils._errors import Refusal
from ..module_utils._options.inline import as_data
from ..module_utils._options.option import Table
from ..module_utils._options.parsing import AUTO, NONE, read_switch, split_list
from ..module_utils._options.tables.add_ons import ADD_ONS
from ..module_utils._options.tables.driver import REBOOT
from ..module_utils._options.tables.stack import PLAN, STACK
from ..module_utils._options.tables.verify import VERIFY
from ..module_utils._secrets import masked
from ..plugin_utils._add_ons import add_on_options
from ..plugin_utils._ansible_internals import command_line_option, is_windows
from ..plugin_utils._bundle_push import BundleAction
from ..plugin_utils._controller_files import described, with_files_checked
from ..plugin_utils._host_python import unserved
from ..plugin_utils._lock.option import locked_option
from ..plugin_utils._plain import plain
from ..plugin_utils._tags import skipped_parts
from ..plugin_utils._variables import with_environments

if TYPE_CHECKING:
    from ..plugin_utils._raw_host import RawHost


def _frameworks(value: object) -> list[dict[str, object]]:
    if value in (None, []):
        return []
    from ..plugin_utils._frameworks import frameworks_for_host  # with the catalog, which most runs do not need here

    return frameworks_for_host(value)


def _without_parts(arguments: dict[str, Any], skipped: list[str]) -> dict[str, Any]:
    from ..module_utils._catalog.catalog import Catalog
    from ..module_utils._options.requested_stack import PLANNED_TOGETHER, read_requested_stack

    manage = [part for part in PLANNED_TOGETHER if part not in skipped]
    if "toolkit" in skipped and "cudnn" in manage and arguments.get("cudnn_state") != "absent":
        # Where a whole run leaves no toolkit, `auto` brings no cuDNN. With cuDNN alone in `manage` it would.
        toolkits = read_requested_stack(Catalog(), cuda=arguments.get("toolkit_version", AUTO)).toolkits
        if not toolkits or arguments.get("toolkit_state") == "absent":
            arguments, manage = {**arguments, "toolkit_version": NONE, "toolkit_state": "present"}, [*manage, "toolkit"]
    options = {ADD_ONS[part].option if part in ADD_ONS else part for part in skipped}
    return {**{name: value for name, value in arguments.items() if name not in options}, "manage": manage}


class ActionModule(BundleAction):
    SHARED: ClassVar[Table] = {**BundleAction.SHARED, "framework": STACK["framework"]}
    _python_package: str | None = None  # that this task has installed, or would

    def with_variables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A role names its part in `manage`. Without that, this is the plan of the playbook provision."""
        variables, parts = self.variables, arguments.get("manage")
        states = variables.read({name: option for name, option in PLAN.items() if name not in STACK})
        arguments = {**states, **variables.read_stack(arguments)}
        if "locked" not in arguments and not is_windows(self) and (locked := locked_option(variables)):
            arguments["locked"] = locked
        self.settings = variables.with_defaults({**REBOOT, "search_paths": VERIFY["search_paths"]})
        self.settings["check_mode"] = bool(self._task.check_mode)  # ansible_check_mode misses the keyword on a role
        self.settings["allow_reboot"] &= self._connection.transport != "local"  # Ansible does not reboot its controller
        if parts is None:
            arguments.setdefault("verify", variables.read(VERIFY))
        else:
            parts = split_list("manage", plain(parts))
            arguments["manage"] = [part for part in parts if part not in ADD_ONS]
        arguments = {**add_on_options(variables, parts), **arguments}
        if parts is None:
            run_tags, skip_tags = command_line_option("tags") or ["all"], command_line_option("skip_tags") or []
            self.settings["skipped_parts"] = skipped = skipped_parts(self._task.tags, run_tags, skip_tags)
            return _without_parts(arguments, skipped) if skipped else arguments
        return arguments

    def call_module(self, arguments: dict[str, Any], task_vars: Mapping[str, Any] | None) -> dict[str, Any]:
        environments = plain(arguments.get("environments"))
        asked = environments if isinstance(environments, Mapping) else {}
        arguments["framework"] = _frameworks(with_environments(plain(arguments.get("framework")), asked))
        for option in ("toolkit_version", "cudnn_version"):
            given = as_data(str(STACK[option].variable), plain(arguments.get(option)))
            if (found := self._with_controller_files(given)) != given:
                arguments[option] = found
        result = with_files_checked(super().call_module(arguments, task_vars))
        if self.settings:
            self.settings["search_paths"] = [*self.settings["search_paths"], *result.get("prefixes", ())]
        return {**self._with_python_step(result), "interpreter": self.interpreter}

    def without_python(
        self, raw: RawHost, reason: str, arguments: Mapping[str, Any], task_vars: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        """The module alone changes nothing. For the roles, an EL8 host that gets anything gets a Python first."""
        if not self.from_variables or self.python:
            return super().without_python(raw, reason, arguments, task_vars)
        from ..plugin_utils._python_package import PythonPackage
        from ..plugin_utils._raw_plan import expected_stack, partial_plan, read_options

        options = read_options(arguments)
        stack = expected_stack(raw, options)
        if stack.skipped:
            return partial_plan(raw, stack) if raw.can_get_python else None
        if not raw.can_get_python:
            return unserved(raw, reason, "The stack that was asked for cannot be installed without it.")
        packages = PythonPackage(self._as_root, options)
        package = packages.find()
        if self._task.check_mode:
            self._python_package = package
            return partial_plan(raw, stack)
        packages.install(package)
        self._python_package, self.python = package, self.read_raw_host(reason).python
        if not self.python:
            raise Refusal(
                f"{package} is installed, and cannot import ctypes, pyexpat and ssl.",
                "Run `dnf upgrade expat libffi openssl-libs` there.",
            )
        return dict(self._execute_module(module_args=arguments, task_vars=task_vars))

    def _as_root(self, command: str, stdin: bytes | None) -> Mapping[str, Any]:
        command = f"{self._compute_environment_string()} {command}".strip()
        return dict(self._low_level_execute_command(command, in_data=stdin))

    def _with_python_step(self, result: dict[str, Any]) -> dict[str, Any]:
        package = self._python_package
        if not package:
            return result
        note = f"{package} was installed or repaired, as the host had no working Python 3.9. Removal leaves it."
        if self._task.check_mode:
            note = (
                f"{package} would be installed first, since the host has no working Python 3.9. Until then its"
                " software cannot be read, so the versions are those that the catalog expects for a fresh host."
            )
        self._display.warning(note)
        if not result.get("failed"):  # a refused plan has no steps, or the roles would run
            result["steps"] = {"python": [{"state": "present", "package": package}], **result["steps"]}
        return {
            **result,
            # The playbook plan is in check mode for this task only, and reports no change.
            "changed": not self._task.check_mode or bool(command_line_option("check")),
            "changes": [f"install {package}", *result.get("changes", ())],
            "notes": [note, *result.get("notes", ())],
        }

    def _with_controller_files(self, value: Any) -> Any:
        """Finds them now, since a missing one would otherwise show only after the driver and the toolkit are in."""
        if isinstance(value, list):
            return [self._with_controller_files(item) for item in value]
        if not isinstance(value, Mapping):
            return value
        found = {key: self._with_controller_files(item) for key, item in value.items()}
        if value.get("src") and not read_switch("remote_src", value.get("remote_src", True)):
            found.update(described(self._controller_file(str(value["src"]).strip())))
        return found

    def _controller_file(self, src: str) -> str:
        """The collection's own playbooks lie elsewhere, so the current directory counts too."""
        if re.search(r"://|:.*@", src):  # Ansible would log each place in which it looks for it
            raise Refusal("src is a URL, and remote_src is false.", "Leave remote_src out: the host downloads it.")
        for path in (src, os.path.abspath(src)):
            with suppress(AnsibleError):
                return str(self._find_needle("files", path))
        raise Refusal(f"The controller has no file {masked(src)}.", "Give its absolute path as src.")
