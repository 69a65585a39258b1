"""Hosts in an inventory on which our modules cannot run. They are skipped, with a reason."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..module_utils._options.parsing import read_switch

PYTHON_FIX = "Install Python 3.9 or newer there, or name it in ansible_python_interpreter."
NO_PYTHON = "Its Python was not found."
OLD_PYTHON = "Its Python is older than 3.9."
BROKEN_PYTHON = "Its Python cannot load the library expat."
WINDOWS = "Windows is not supported."
NOT_FOR_WINDOWS = "This playbook does not work on Windows."

CONNECTION_VARIABLES = ("ansible_connection", "ansible_shell_type", "ansible_network_os")
_NETWORK_CONNECTIONS = ("network_cli", "httpapi", "netconf", "grpc")
_NOT_FOUND = re.compile(r"python[\w.-]*: (No such file or directory|(command )?not found)")
# Ours and Ansible's own checks; the oldest Pythons cannot even parse as far as those.
_TOO_OLD = re.compile(r"requires (a minimum of )?Python|^SyntaxError: (invalid syntax|future feature)", re.MULTILINE)


def not_linux(variables: Mapping[str, Any]) -> str | None:
    """From how Ansible would connect, since the connection plugin may not even be installed."""
    connection = str(variables.get("ansible_connection") or "").rpartition(".")[2]
    shell = str(variables.get("ansible_shell_type") or "").rpartition(".")[2]
    if connection in ("winrm", "psrp") or shell in ("powershell", "cmd"):
        return WINDOWS
    if connection in _NETWORK_CONNECTIONS or variables.get("ansible_network_os"):
        return "It is a network device."
    return None


def allows_windows(gpufleet_windows: object) -> bool:
    return gpufleet_windows not in (None, "") and read_switch("gpufleet_windows", gpufleet_windows)


def lacks_python(result: Mapping[str, Any]) -> str | None:
    """Never of a host with GPUs, for which our actions put a plain failure in place of the module's output."""
    if not result.get("failed") or result.get("unreachable"):
        return None
    output = "\n".join(str(result.get(key) or "") for key in ("module_stdout", "module_stderr"))
    if result.get("rc") == 127 and _NOT_FOUND.search(output):
        return NO_PYTHON
    if "gpufleet.nvidia needs pyexpat" in output:
        return BROKEN_PYTHON
    said_by_ansible = re.match(r".*(Ansible|ansible-core) requires (a minimum of )?Python", str(result.get("msg")))
    return OLD_PYTHON if said_by_ansible or _TOO_OLD.search(output) else None


def skipped(reason: str) -> str:
    """As a table's last column says it."""
    return f"skipped: {reason.rstrip('.')}"


def advice(reason: str | None) -> str | None:
    return f"{reason} Fix: {PYTHON_FIX}" if reason in (NO_PYTHON, OLD_PYTHON, BROKEN_PYTHON) else None
