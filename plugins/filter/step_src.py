"""From a planned step back to the URL in the variables."""

from __future__ import annotations

DOCUMENTATION = r"""
name: step_src
short_description: Give the whole src of a planned step
version_added: 0.3.0
author: The gpufleet.nvidia contributors
description:
  - Results carry no credentials, so a step of M(gpufleet.nvidia.nvidia_stack_info) has the number of its URL as
    C(src_index). The roles use this filter to get that URL.
positional: toolkit_version, cudnn_version
options:
  _input:
    description: A step for a toolkit or for cuDNN.
    type: dict
    required: true
  toolkit_version:
    description: As the plan was given it.
    type: raw
    required: true
  cudnn_version:
    description: As the plan was given it.
    type: raw
    required: true
"""

EXAMPLES = r"""
- name: Run a planned step
  gpufleet.nvidia.cuda_toolkit:
    src: "{{ plan.steps.toolkit[0] | gpufleet.nvidia.step_src(cuda_toolkit_version, 'auto') }}"
"""

RETURN = r"""
_value:
  description: The URL or the path. Empty for a step that has none.
  type: str
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..module_utils._options.placement import listed_urls
from ..plugin_utils._filter import refusal_as_filter_error
from ..plugin_utils._plain import plain


def step_src(step: Mapping[str, Any], toolkit_version: Any, cudnn_version: Any) -> str:
    if step["src_index"] is None:
        return str(step["src"] or "")
    with refusal_as_filter_error():
        return listed_urls(plain(toolkit_version), plain(cudnn_version))[int(step["src_index"])]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"step_src": step_src}
