"""What the uninstall playbook prints, before and after."""

from __future__ import annotations

DOCUMENTATION = r"""
name: uninstall_table
short_description: Render the tables of the uninstall playbook
version_added: 0.2.0
author: The gpufleet.nvidia contributors
description:
  - Gives one row for each host. Errors, warnings and the packages that others installed come above it.
positional: hosts
extends_documentation_fragment:
  - gpufleet.nvidia._tables
  - gpufleet.nvidia._tables.check_mode
options:
  _input:
    description: For each host a mapping whose C(plan) is the result of M(gpufleet.nvidia.nvidia_uninstall), or null.
    type: list
    elements: raw
    required: true
"""

EXAMPLES = r"""
- name: Uninstall
  gpufleet.nvidia.nvidia_uninstall:
  register: removal

- name: Show this host's row
  gpufleet.nvidia.print_lines:
    lines: "{{ [{'plan': removal}] | gpufleet.nvidia.uninstall_table([inventory_hostname]) }}"
"""

RETURN = r"""
_value:
  description: The lines.
  type: list
  elements: str
"""

from collections.abc import Callable, Iterable
from typing import Any

from ..plugin_utils._outcomes import Outcome, by_host, error, trouble
from ..plugin_utils._skips import advice, skipped
from ..plugin_utils._table import folded_remarks, render_table


def _row(host: str, outcome: Outcome, check_mode: bool) -> list[str]:
    removal = outcome.get("plan") or {}
    if outcome.get("skipped") or trouble(outcome):
        return [host, "?", "?", trouble(outcome) or skipped(outcome["skipped"])]
    result = "nothing to remove" if not removal["changes"] else "to be removed" if check_mode else "removed"
    counts = (str(len(removal[key])) for key in ("removed", "others"))
    return [host, *counts, "removed, needs a reboot" if removal["reboot_required"] else result]


def _remarks(outcome: Outcome, check_mode: bool) -> list[str | None]:
    removal = outcome.get("plan") or {}
    others = "".join(f"\n  {package}" for package in removal.get("others", ())) if check_mode else ""
    listing = others and f"Not installed by gpufleet.nvidia, and to be removed too:{others}"
    return [listing, *removal.get("notes", ()), error(outcome), advice(outcome.get("skipped"))]


def uninstall_table(
    outcomes: Iterable[Any], hosts: Iterable[str], check_mode: bool = False, hostvars: Any = None
) -> list[str]:
    pairs = by_host(outcomes, hosts, hostvars)
    remarks = folded_remarks((host, _remarks(outcome, check_mode)) for host, outcome in pairs)
    header = ["HOST", "OUR PACKAGES", "OTHER PACKAGES", "RESULT"]
    return remarks + render_table(header, (_row(host, outcome, check_mode) for host, outcome in pairs))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"uninstall_table": uninstall_table}
