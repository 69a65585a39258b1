"""From gpufleet_lockfile and gpufleet_same_stack to the module option `locked`. Without them it imports nothing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ...module_utils._errors import Refusal
from ...module_utils._options.tables.lock import LOCK
from .._plain import plain
from .._variables import Variables
from .group import same_stack_group


def lockfile_path(variables: Variables) -> str | None:
    value = variables.read({"lockfile": LOCK["lockfile"]}).get("lockfile")
    if value is not None and (not isinstance(value, str) or "://" in value):
        raise Refusal("gpufleet_lockfile is not a path.", "Give the path of a file on the controller.")
    return os.path.abspath(os.path.expanduser(value.strip())) if value and value.strip() else None


def lockfile_in_force(variables: Variables) -> str | None:
    """The playbook lock replaces the entries, and so does not follow them."""
    return None if variables.raw.get("__gpufleet_writes_lockfile") else lockfile_path(variables)


def lockfile_option(variables: Variables) -> dict[str, Any] | None:
    if not (path := lockfile_in_force(variables)):
        return None
    from .file import read_lockfile
    from .requested import version_variables

    return {"file": path, "stacks": read_lockfile(path), "variables": version_variables(variables)}


def locked_option(variables: Variables) -> dict[str, Any] | None:
    """A lockfile comes first, since it holds the choice that was made for the group."""
    if option := lockfile_option(variables):
        return option
    if not same_stack_group(variables):
        return None
    options = variables.raw.get("__gpufleet_same_stack", {}).get("options", {})
    chosen = plain(options.get(variables.raw["inventory_hostname"]))
    if chosen is None:
        raise Refusal(
            "gpufleet_same_stack needs a playbook of this collection, which reads the whole group first.",
            "Use gpufleet.nvidia.provision. Or run gpufleet.nvidia.lock, and give the roles gpufleet_lockfile.",
        )
    if not isinstance(chosen, Mapping):
        raise Refusal(*chosen)
    return dict(chosen)
