"""Parts of Ansible that it does not promise to keep. Look here first when a new ansible-core breaks something.

The other place is _quick_packing.py.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.plugins.action import ActionBase
from ansible.utils.vars import load_extra_vars


def command_line_option(name: str) -> Any:
    return context.CLIARGS.get(name)


def extra_vars(action: ActionBase) -> Mapping[str, Any]:
    """The variables that were given with -e."""
    return dict(load_extra_vars(action._loader))


def run_folder() -> Path:
    """A folder on the controller that belongs to this run. Ansible removes it at the end."""
    return Path(constants.DEFAULT_LOCAL_TMP)


def remove_remote_folder(action: ActionBase) -> None:
    """Removes the task's temporary folder on the host."""
    action._remove_tmp_path(action._connection._shell.tmpdir)


def forget_remote_folder(action: ActionBase) -> None:
    """Keeps Ansible from contacting a lost host once more to remove the task's temporary folder."""
    action._connection._shell.tmpdir = None


def is_windows(action: ActionBase) -> bool:
    """By the shell that the connection uses."""
    return getattr(action._connection._shell, "_IS_WINDOWS", False) is True


def keep_only_runas(action: ActionBase) -> None:
    """Our playbooks say `become: true` for sudo, which Windows lacks. An administrator's login needs none."""
    if (become := action._connection.become) and become.name.rpartition(".")[2] != "runas":
        action._connection.set_become_plugin(None)


def run_other_module(action: ActionBase, name: str, arguments: dict[str, Any], task_vars: Mapping[str, Any]) -> Any:
    """Without what our actions do about a host's Python."""
    return ActionBase._execute_module(action, module_name=name, module_args=arguments, task_vars=task_vars)


def send_file(action: ActionBase, path: str) -> str:
    """Into the task's temporary folder on the host."""
    shell = action._connection._shell
    return str(action._transfer_file(path, shell.join_path(shell.tmpdir or action._make_tmp_path(), "source")))
