"""The planner, for the controller."""

from __future__ import annotations

DOCUMENTATION = r"""
name: resolve_stack
short_description: Choose the driver, CUDA Toolkit and cuDNN for a host
version_added: 0.1.0
author: The gpufleet.nvidia contributors
description:
  - Plans from a host's GPU facts and the catalog, without touching the host or the network.
  - What is installed and fits is kept. A request that cannot be met is returned in C(conflicts), not raised.
  - The roles use the same planner, but ask the package index, so they may take another patch release.
extends_documentation_fragment:
  - gpufleet.nvidia._options.resolve_stack
options:
  _input:
    description: The C(nvidia_gpu) facts from M(gpufleet.nvidia.nvidia_gpu_facts).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Read the GPUs
  gpufleet.nvidia.nvidia_gpu_facts:

- name: Show what PyTorch 2.8 would take on this host
  ansible.builtin.debug:
    msg: "{{ ansible_facts['nvidia_gpu'] | gpufleet.nvidia.resolve_stack(framework='torch==2.8') }}"
"""

RETURN = r"""
_value:
  description: The stack.
  type: dict
  contains:
    driver:
      description:
        - C(branch), C(version), C(kernel_modules), C(source) and C(fabric_manager).
        - A null version is any of the branch. Null as a whole where the driver is not managed by this collection.
      type: dict
    toolkits:
      description: C(cuda) and C(cudnn) for each toolkit.
      type: list
      elements: dict
    frameworks:
      description: C(name), C(version), C(cuda), C(cudnn) and C(pip_index) for each framework.
      type: list
      elements: dict
    container_image:
      description: An C(nvidia/cuda) image of the first framework's or toolkit's series. Null if none is known to exist.
      type: str
    pip_index:
      description: The index of PyTorch's build. Null for TensorFlow and JAX, which come from pip's default.
      type: str
    pip_install:
      description: The command that installs the planned build, for each framework that the catalog knows.
      type: list
      elements: str
    reasons:
      description: One sentence for each choice.
      type: list
      elements: str
    warnings:
      description: What works only with a caveat.
      type: list
      elements: str
    conflicts:
      description: Cause and fix. If there is one, nothing fits.
      type: list
      elements: str
    alternatives:
      description: With a conflict, changes to this filter's options that each resolve, the nearest first.
      type: list
      elements: dict
"""

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils._errors import Refusal


def resolve_stack(facts: Any, *, framework: Any = None, catalog: Any = None, **options: Any) -> dict[str, Any]:
    # Ansible imports every filter of a collection to find one.
    from ..module_utils._options.parsing import read_switch
    from ..module_utils._options.requested_stack import read_catalog, read_requested_stack
    from ..module_utils._options.tables.resolve_stack import RESOLVE_STACK
    from ..module_utils._plan.stack import Stack, resolve
    from ..module_utils._probe.from_facts import host_from_facts
    from ..plugin_utils._frameworks import read_frameworks

    if not isinstance(facts, Mapping) or "host" not in facts or "gpus" not in facts:
        raise AnsibleFilterError(
            "resolve_stack needs ansible_facts['nvidia_gpu']. Fix: Run gpufleet.nvidia.nvidia_gpu_facts first."
        )
    if unknown := sorted(set(options) - set(RESOLVE_STACK)):
        raise AnsibleFilterError(f"resolve_stack has no option {unknown[0]!r}. Fix: See its options with ansible-doc.")
    warnings: list[str] = []
    try:
        tables = read_catalog(catalog)
        options |= {name: read_switch(name, options[name]) for name in options if RESOLVE_STACK[name].type == "bool"}
        requested = read_requested_stack(tables, frameworks=read_frameworks(framework, warnings), **options)
    except Refusal as conflict:
        return Stack(conflict=conflict).as_dict()
    stack = resolve(host_from_facts(facts), requested, tables)
    stack.warnings += warnings
    return stack.as_dict()


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"resolve_stack": resolve_stack}
