"""The table that closes a provision run."""

from __future__ import annotations

DOCUMENTATION = r"""
name: provision_table
short_description: Render the closing table of the provision playbook
version_added: 0.1.0
author: The gpufleet.nvidia contributors
description:
  - Gives one row for each host, with its GPUs, driver, CUDA, cuDNN and result.
  - Errors, warnings and what is left to do come above it, once for all the hosts that share them.
positional: hosts
options:
  _input:
    description:
      - For each host a mapping, or null where it was not reached.
      - C(plan) is the result of M(gpufleet.nvidia.nvidia_stack_info), C(driver) that of
        M(gpufleet.nvidia.nvidia_driver), C(facts) the GPU facts after the changes, and C(error) what failed.
    type: list
    elements: raw
    required: true
  hosts:
    description: The host names, in the same order.
    type: list
    elements: str
    required: true
  check_mode:
    description: Whether nothing was changed for real.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Rehearse the stack
  gpufleet.nvidia.nvidia_stack_info:
  register: plan

- name: Show this host's row
  gpufleet.nvidia.print_lines:
    lines: "{{ [{'plan': plan}] | gpufleet.nvidia.provision_table([inventory_hostname], check_mode=true) }}"
"""

RETURN = r"""
_value:
  description: The lines.
  type: list
  elements: str
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..plugin_utils._plain import plain
from ..plugin_utils._table import describe_gpus, name_some, printable, render_table


def _versions(items: Iterable[Mapping[str, Any]], parts: int) -> str:
    versions = (".".join(str(item["version"] or "?").split(".")[:parts]) for item in items)
    return ", ".join(dict.fromkeys(versions)) or "-"


def _result(outcome: Mapping[str, Any], check_mode: bool) -> str:
    plan = outcome.get("plan") or {}
    if not outcome or outcome.get("unreachable") or plan.get("unreachable"):
        return "unreachable"
    if outcome.get("error") or plan.get("failed"):
        return "failed"
    if plan.get("skipped_because"):
        return f"skipped: {plan['skipped_because'].rstrip('.')}"
    if (outcome.get("driver") or {}).get("reboot_required"):
        return "would need a reboot" if check_mode else "needs a reboot"
    if any(plan["steps"].values()):
        return "would change" if check_mode else "changed"
    return "ok"


def _row(host: str, outcome: Mapping[str, Any], check_mode: bool) -> list[str]:
    plan, result = outcome.get("plan") or {}, _result(outcome, check_mode)
    state = outcome.get("facts") or plan.get("before" if result == "failed" else "after")
    if not state:
        return [host, "?", "?", "?", "?", result]
    driver = state["driver"]
    described = " ".join(filter(None, (driver["installed_version"], driver["kernel_modules"]))) or "-"
    versions = [_versions(state["toolkits"], 2), _versions(state["cudnn"], 3)]
    return [host, describe_gpus(plan.get("gpus") or ()), described, *versions, result]


def _remarks(outcome: Mapping[str, Any]) -> list[str]:
    plan, driver = outcome.get("plan") or {}, outcome.get("driver") or {}
    failure = outcome.get("error") or (plan.get("msg") if plan.get("failed") or plan.get("unreachable") else None)
    remarks = [*plan.get("notes", ()), *driver.get("notes", ()), driver.get("next_step"), failure]
    return list(dict.fromkeys(str(remark).strip() for remark in remarks if remark))


def provision_table(outcomes: Iterable[Any], hosts: Iterable[str], check_mode: bool = False) -> list[str]:
    pairs = [(str(host), plain(outcome) or {}) for host, outcome in zip(hosts, outcomes)]
    pairs = [(host, outcome) for host, outcome in pairs if not outcome.get("deselected")]
    hosts_by_remark: dict[str, list[str]] = {}
    for host, outcome in pairs:
        for remark in _remarks(outcome):
            hosts_by_remark.setdefault(remark, []).append(host)
    lines = []
    for remark, names in hosts_by_remark.items():
        lines += [printable(f"{name_some(names)}:"), *(f"  {printable(line)}" for line in remark.splitlines()), ""]
    header = ["HOST", "GPUS", "DRIVER", "CUDA", "CUDNN", "RESULT"]
    return lines + render_table(header, (_row(host, outcome, check_mode) for host, outcome in pairs))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"provision_table": provision_table}
