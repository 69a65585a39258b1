"""Reads gpufleet_same_stack."""

from __future__ import annotations

from ...module_utils._errors import Refusal
from ...module_utils._options.tables.lock import LOCK
from ...module_utils._secrets import quoted
from .._variables import Variables


def same_stack_group(variables: Variables) -> str | None:
    """The group that gpufleet_same_stack names, if this host is in it."""
    group = variables.read({"same_stack": LOCK["same_stack"]}).get("same_stack")
    if group is None:
        return None
    if not isinstance(group, str) or group.strip() not in variables.raw["groups"]:
        raise Refusal(
            f"gpufleet_same_stack is {quoted(group)[:80]}, and the inventory has no such group.",
            "Give the name of one group.",
        )
    return group.strip() if group.strip() in ("all", *variables.raw["group_names"]) else None
