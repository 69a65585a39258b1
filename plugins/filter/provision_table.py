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
extends_documentation_fragment:
  - gpufleet.nvidia._tables
  - gpufleet.nvidia._tables.check_mode
options:
  _input:
    description:
      - For each host a mapping, or null where it was not reached.
      - C(plan) is the result of M(gpufleet.nvidia.nvidia_stack_info), C(driver) that of
        M(gpufleet.nvidia.nvidia_driver), C(containers) that of M(gpufleet.nvidia.nvidia_container_toolkit),
        C(facts) the GPU facts after the changes, C(checks) the summary of
        M(gpufleet.nvidia.cuda_verify), and C(error) what failed.
    type: list
    elements: raw
    required: true
"""

EXAMPLES = r"""
- name: Simulate the stack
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

from collections.abc import Callable, Iterable
from typing import Any

from ..plugin_utils._outcomes import Outcome, by_host, error, trouble, versions
from ..plugin_utils._skips import advice, skipped
from ..plugin_utils._table import describe_gpus, folded_remarks, render_table
from .verify_faults import told


def _result(outcome: Outcome, check_mode: bool) -> str:
    if problem := trouble(outcome):
        return problem
    plan = outcome.get("plan") or {}
    if reason := outcome.get("skipped") or plan["skipped_because"]:
        return skipped(reason)
    if (outcome.get("driver") or {}).get("reboot_required"):
        return "would need a reboot" if check_mode else "needs a reboot"
    if owed := (outcome.get("containers") or plan).get("restart_required"):
        return f"{'would need' if check_mode else 'needs'} a restart of {' and '.join(owed)}"
    changes = any(steps for part, steps in plan["steps"].items() if part != "verify")
    if changes and check_mode:
        return "would change"
    result = "changed" if changes else "ok"
    return f"{result}; checks: {outcome['checks']}" if outcome.get("checks") else result


def _row(host: str, outcome: Outcome, check_mode: bool) -> list[str]:
    plan, result = outcome.get("plan") or {}, _result(outcome, check_mode)
    state = outcome.get("facts") or plan.get("before" if result == "failed" else "after")
    if not state or result == "unreachable":
        return [host, "?", "?", "?", "?", result]
    return [host, describe_gpus(plan.get("gpus") or ()), *versions(state), result]


def _remarks(outcome: Outcome) -> list[str | None]:
    plan, driver = outcome.get("plan") or {}, outcome.get("driver") or {}
    remarks = [*plan.get("notes", ()), *driver.get("notes", ()), driver.get("next_step"), error(outcome)]
    remarks += (outcome.get("containers") or {}).get("notes", ())
    problems = (outcome.get("facts") or plan).get("problems", ())
    remarks += (told(problem) for problem in problems if problem["severity"] == "warning")
    remarks.append(advice(outcome.get("skipped")))
    for framework in (plan.get("stack") or {}).get("frameworks", ()):
        index = f", from {framework['pip_index']}" if framework["pip_index"] else ""
        remarks.append(f"Planned for {framework['name']} {framework['version']} with CUDA {framework['cuda']}{index}.")
    return remarks


def provision_table(
    outcomes: Iterable[Any], hosts: Iterable[str], check_mode: bool = False, hostvars: Any = None
) -> list[str]:
    pairs = by_host(outcomes, hosts, hostvars)
    lines = folded_remarks((host, _remarks(outcome)) for host, outcome in pairs)
    header = ["HOST", "GPUS", "DRIVER", "CUDA", "CUDNN", "RESULT"]
    return lines + render_table(header, (_row(host, outcome, check_mode) for host, outcome in pairs))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"provision_table": provision_table}
