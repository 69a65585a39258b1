"""Why a playbook passes over a host."""

from __future__ import annotations

DOCUMENTATION = r"""
name: skip_reason
short_description: Say why the modules of this collection cannot run on a host
version_added: 0.2.0
author: The gpufleet.nvidia contributors
description:
  - Tells Windows hosts and network devices by their connection variables.
  - Tells a missing Python, or one before 3.9, from the result of a module of this collection.
options:
  _input:
    description:
      - A registered result, or a mapping with any of C(ansible_connection), C(ansible_shell_type) and
        C(ansible_network_os).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Read the GPUs of the Linux hosts
  gpufleet.nvidia.nvidia_gpu_facts:
  when: hostvars[inventory_hostname] | gpufleet.nvidia.skip_reason == ''
"""

RETURN = r"""
_value:
  description: One sentence, or nothing where the modules can run.
  type: str
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..plugin_utils._skips import lacks_python, not_linux


def skip_reason(found: Mapping[str, Any]) -> str:
    return not_linux(found) or lacks_python(found) or ""


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"skip_reason": skip_reason}
