"""Makes gpufleet_result from what the tasks of a role, or of provision, have registered."""

from __future__ import annotations

DOCUMENTATION = r"""
name: role_result
short_description: Internal. Make the variable gpufleet_result
version_added: 0.5.0
author: The gpufleet.nvidia contributors
description:
  - Internal to the roles and playbooks of this collection. It can change or go in any release.
options:
  _input:
    description: The entry of a host in C(hostvars), after its plan has been carried out.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Set gpufleet_result
  ansible.builtin.set_fact:
    gpufleet_result: "{{ (hostvars[inventory_hostname] | gpufleet.nvidia.role_result).result }}"
"""

RETURN = r"""
_value:
  description: The C(result), and the C(state) of the host that it describes.
  type: dict
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..module_utils._version import numbers
from ..plugin_utils._plain import plain
from ..plugin_utils._reading import gpu_facts
from ..plugin_utils._summary.cudnn_pairs import own_cudnn
from ..plugin_utils._summary.outcomes import add_on_registers

Row = Mapping[str, Any]
State = dict[str, Any]  # driver, toolkits and cudnn, as in a plan's `after`


def role_result(variables: Mapping[str, Any]) -> dict[str, Any]:
    def registered(name: str) -> dict[str, Any]:
        return dict(plain(variables.get(name) or {}))

    # A task without a step has not run, and its name may hold the result of an earlier role.
    plan, earlier = registered("__stack_plan"), registered("__gpufleet_state")
    driver = registered("__nvidia_driver_result") if plan["steps"]["driver"] else {}
    facts = gpu_facts(registered("__gpufleet_reading")) if any(plan["steps"].values()) else None

    homes = plan["homes"]
    order = [*homes["asked"], *(row["path"] for row in earlier.get("toolkits", ())), *homes["all"]]
    state = _from_facts(facts) if facts else dict(plan["after"])
    state["reboot_required"] = driver.get("reboot_required", plan["awaits_reboot"])
    if earlier and plan["settings"]["check_mode"]:
        state = _predicted(earlier, plan)
        state["reboot_required"] = driver.get("reboot_required", earlier["reboot_required"])
    if any(registered(name).get("reboot_required") for name in add_on_registers(plan)):
        state["reboot_required"] = True
    by_home = {row["path"]: row for row in state["toolkits"]}
    state["toolkits"] = [by_home[home] for home in dict.fromkeys(order) if home in by_home]

    toolkits = [_describe(toolkit, state, plan) for toolkit in state["toolkits"]]
    result = {
        "changed": bool(plan["changes"] or driver.get("changed")),
        "reboot_required": bool(state["reboot_required"]),
        "driver_version": state["driver"]["installed_version"],
        **(toolkits[0] if toolkits else _describe({}, state, plan)),
        "toolkits": toolkits,
    }
    return {"result": result, "state": state}


def _from_facts(facts: Row) -> State:
    driver = facts["driver"]
    return {
        "driver": {"installed_version": driver["installed_version"] or driver["loaded_version"]},
        "toolkits": facts["toolkits"],
        "cudnn": facts["cudnn"],
    }


def _predicted(earlier: State, plan: Row) -> State:
    """In check mode the host lacks what earlier roles would have installed, so this plan adds to their prediction."""
    before, after = plan["before"], plan["after"]
    state = {"driver": after["driver"] if after["driver"] != before["driver"] else earlier["driver"]}
    for part in ("toolkits", "cudnn"):
        removed = [row["path"] for row in before[part] if row not in after[part]]
        state[part] = [row for row in earlier[part] if row["path"] not in removed]
        state[part] += [row for row in after[part] if row not in before[part]]
    return state


def _describe(toolkit: Row, state: State, plan: Row) -> dict[str, Any]:
    """Of several copies of cuDNN, it names one that the plan chose, or else the newest."""
    copies = own_cudnn(toolkit, state["toolkits"], state["cudnn"]) if toolkit else state["cudnn"]
    versions = [copy["version"] for copy in copies if copy.get("method") != "pip" and numbers(copy["version"] or "")]
    chosen = {numbers(pair["cudnn"])[:1] for pair in plan["stack"]["toolkits"] if pair["cudnn"]}
    cudnn = max(versions, key=lambda version: (numbers(version)[:1] in chosen, numbers(version)), default=None)
    return {
        "cuda_home": toolkit.get("path"),
        "cuda_version": toolkit.get("version"),
        "cudnn_version": cudnn and ".".join(cudnn.split(".")[:3]),  # as in the facts; a package's has four parts
    }


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"role_result": role_result}
