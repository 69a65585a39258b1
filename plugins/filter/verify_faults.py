"""What fails a host in the verify playbook."""

from __future__ import annotations

DOCUMENTATION = r"""
name: verify_faults
short_description: List why a host did not verify
version_added: 0.1.0
author: The gpufleet.nvidia contributors
description:
  - Gives the failed checks of a host, or the error where the module did not get as far as its checks.
positional: unread
options:
  _input:
    description: The registered result of M(gpufleet.nvidia.cuda_verify), or null where the host was not reached.
    type: raw
    required: true
  unread:
    description: The C(unread) of P(gpufleet.nvidia.host_selection#filter), where hosts were selected by their facts.
    type: raw
  reading:
    description:
      - The registered result of M(gpufleet.nvidia.nvidia_gpu_facts), from after the checks.
      - An earlier failure that these checks left out then counts too, and so does a reading that failed.
      - Someone else's toolkit or cuDNN beside the default one then does not count.
    type: raw
"""

EXAMPLES = r"""
- name: Verify the host
  gpufleet.nvidia.cuda_verify:
  register: result
  ignore_errors: true
  ignore_unreachable: true

- name: Say what is wrong
  gpufleet.nvidia.print_lines:
    lines: "{{ result | gpufleet.nvidia.verify_faults }}"
"""

RETURN = r"""
_value:
  description: A line for each fault. Empty for a sound host, a skipped task, and a host with no GPU and no Python.
  type: list
  elements: str
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..module_utils._verify.model import Check, sum_up
from ..plugin_utils._outcomes import task_message
from ..plugin_utils._plain import plain
from ..plugin_utils._skips import lacks_python


def verify_faults(result: Any, unread: Any = None, reading: Any = None) -> list[str]:
    if unread:
        return [] if unread.get("status") == "skipped" else [plain(unread["message"])]
    result = result or {}
    if lacks_python(result):
        return []
    if "failures" in result or result.get("skipped"):
        return _failures(plain(result), bool(reading)) or _left_over(plain(reading) or {}, "failures" in result)
    return [task_message(result, "The host gave no result.")]


def _failures(result: Mapping[str, Any], of_the_host: bool) -> list[str]:
    checks = [Check(**row) for row in result.get("checks", ())]
    if of_the_host and any(check.is_aside for check in checks):
        result = sum_up([check for check in checks if not check.is_aside])
    return list(result.get("failures", ()))


def _left_over(reading: Mapping[str, Any], was_checked: bool) -> list[str]:
    if reading.get("failed"):
        return [task_message(reading, "The host could not be read again.")]
    problems = reading.get("ansible_facts", {}).get("nvidia_gpu", {}).get("problems", ()) if was_checked else ()
    return [told(row) for row in problems if (row["code"], row["severity"]) == ("check_failed", "error")]


def told(problem: Mapping[str, Any]) -> str:
    return f"{problem['message']} Fix: {problem['fix']}"


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"verify_faults": verify_faults}
