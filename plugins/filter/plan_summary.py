"""What the plan playbook prints."""

from __future__ import annotations

DOCUMENTATION = r"""
name: plan_summary
short_description: Describe the plans of many hosts, folding equal ones
version_added: 0.1.0
author: The gpufleet.nvidia contributors
description:
  - Says what each host has, what it would get and why, the download size, and whether it needs a reboot.
positional: hosts
extends_documentation_fragment:
  - gpufleet.nvidia._tables
options:
  _input:
    description: For each host a mapping whose C(plan) is the result of M(gpufleet.nvidia.nvidia_stack_info).
    type: list
    elements: raw
    required: true
"""

EXAMPLES = r"""
- name: Simulate the stack
  gpufleet.nvidia.nvidia_stack_info:
  register: plan

- name: Show this host's plan
  gpufleet.nvidia.print_lines:
    lines: "{{ [{'plan': plan}] | gpufleet.nvidia.plan_summary([inventory_hostname]) }}"
"""

RETURN = r"""
_value:
  description: The lines.
  type: list
  elements: str
"""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..plugin_utils._outcomes import Outcome, by_host, error, trouble, versions
from ..plugin_utils._skips import advice
from ..plugin_utils._table import counted, describe_gpus, printable
from .verify_faults import told

_WIDTH = 120
_REBOOT = {True: "needed", False: "not needed", None: "only if the module that holds the GPUs does not unload"}


def _stack(state: Mapping[str, Any]) -> str:
    parts = (f"{name} {text}" for name, text in zip(("driver", "CUDA", "cuDNN"), versions(state)) if text != "-")
    return "; ".join(parts) or "nothing"


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB" if size >= 1e6 else "under 1 MB"


def _entries(outcome: Outcome) -> list[tuple[str, str]]:
    plan = outcome.get("plan") or {}
    entries = [("GPUs", describe_gpus(plan["gpus"])), ("Has", _stack(plan["before"]))] if "before" in plan else []
    entries = entries[:1] if plan.get("partial") else entries
    if problem := trouble(outcome):
        return [*entries, (problem.capitalize(), error(outcome) or "no answer")]
    if reason := outcome.get("skipped") or plan["skipped_because"]:
        return [*entries, ("Skipped", advice(reason) or reason)]
    stack, changes = plan["stack"], any(steps for part, steps in plan["steps"].items() if part != "verify")
    entries.append(("Gets", _stack(plan["after"]) if changes else "no change"))
    if changes and plan["after"] == plan["before"] and plan["changes"]:
        entries.append(("Repairs", ", ".join(plan["changes"])))
    for step in plan["steps"].get("container", ()):
        entries.append(("Containers", f"the toolkit is {'set up' if step['state'] == 'present' else 'removed'}"))
    if plan["steps"].get("verify") and not changes:
        entries.append(("Checks", "the host is verified"))
    entries += [
        (row["severity"].capitalize(), told(row)) for row in plan.get("problems", ()) if row["severity"] != "info"
    ]
    entries += [("Why", reason) for reason in stack["reasons"]]
    entries += [("Warning", note) for note in plan["notes"]]
    entries += [
        (label, stack[key]) for label, key in (("pip index", "pip_index"), ("Image", "container_image")) if stack[key]
    ]
    if plan.get("partial"):
        return [*entries, ("Python", f"{plan['steps']['python'][0]['package']} is installed first")]
    if changes:
        entries.append(("Download", _size(plan["download_bytes"]) if plan["download_bytes"] else "nothing"))
    return [*entries, ("Reboot", _REBOOT[plan["reboot_required"]])]


def plan_summary(outcomes: Iterable[Any], hosts: Iterable[str], hostvars: Any = None) -> list[str]:
    folded: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for host, outcome in by_host(outcomes, hosts, hostvars):
        folded.setdefault(tuple(_entries(outcome)), []).append(host)
    lines = []
    for entries, names in folded.items():
        lines += textwrap.wrap(
            printable(f"{counted(len(names), 'host')}: {', '.join(names)}"), _WIDTH, break_on_hyphens=False
        )
        previous = None
        for label, text in entries:
            heading = f"  {'' if label == previous else label:<13}"
            lines += textwrap.wrap(
                printable(text), _WIDTH, initial_indent=heading, subsequent_indent=" " * 15, break_on_hyphens=False
            )
            previous = label
        lines.append("")
    return lines[:-1]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"plan_summary": plan_summary}
