"""Names the inventory groups of a host."""

from __future__ import annotations

DOCUMENTATION = r"""
name: gpu_groups
short_description: Name the inventory groups that a host's GPU facts put it in
version_added: 0.1.0
author: The gpufleet.nvidia contributors
description:
  - Gives names such as C(gpu_model_h100), C(gpu_arch_hopper), C(gpu_driver_580), C(gpu_nvswitch) and C(gpu_unhealthy).
  - Use it with M(ansible.builtin.group_by) or P(ansible.builtin.constructed#inventory).
requirements:
  - jmespath, where O(own) is given
positional: own
options:
  _input:
    description: The fact C(nvidia_gpu). Null gives the one group C(gpu_unknown).
    type: dict
    required: true
  own:
    description: More groups, each a name and a JMESPath expression over the facts.
    type: dict
"""

EXAMPLES = r"""
- name: Read the GPUs
  gpufleet.nvidia.nvidia_gpu_facts:

- name: Join the GPU groups
  ansible.builtin.group_by:
    key: "{{ item }}"
  loop: "{{ ansible_facts['nvidia_gpu'] | gpufleet.nvidia.gpu_groups({'big': 'count >= `8`'}) }}"
"""

RETURN = r"""
_value:
  description: Valid group names, sorted.
  type: list
  elements: str
"""

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils._errors import Refusal
from ..plugin_utils._groups import groups_of
from ..plugin_utils._plain import plain


def gpu_groups(facts: Mapping[str, Any] | None, own: Mapping[str, str] | None = None) -> list[str]:
    try:
        return groups_of(plain(facts), plain(own))
    except Refusal as refusal:
        raise AnsibleFilterError(str(refusal)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"gpu_groups": gpu_groups}
