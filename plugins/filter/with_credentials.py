"""Puts back the credentials that a module's result leaves out."""

from __future__ import annotations

DOCUMENTATION = r"""
name: with_credentials
short_description: Find the URL that a redacted one stands for
version_added: 0.1.0
author: The gpufleet.nvidia contributors
description:
  - Results of this collection's modules carry no credentials. The roles use this to get from a planned step's C(src)
    back to the one in the variables.
positional: variables
options:
  _input:
    description: A URL or a path, as a result gives it.
    type: raw
    required: true
  variables:
    description: The values to look in, at any depth.
    type: raw
    required: true
"""

EXAMPLES = r"""
- name: Run a planned step
  gpufleet.nvidia.cuda_toolkit:
    src: "{{ plan.steps.toolkit[0].src | gpufleet.nvidia.with_credentials(cuda_toolkit_version) }}"
"""

RETURN = r"""
_value:
  description: The URL from the variables, or the input where none matches. Empty for null.
  type: str
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..module_utils._errors import Refusal, redact
from ..module_utils._plan.flow import as_data
from ..plugin_utils._plain import plain


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(Refusal):
            yield from _texts(as_data("src", value))
    elif isinstance(value, str):
        yield value.strip()
    elif isinstance(value, (Mapping, list)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def with_credentials(shown: str | None, variables: Any) -> str:
    return next((text for text in _texts(plain(variables)) if redact(text) == shown), shown or "")


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"with_credentials": with_credentials}
