"""A request that cannot be met, and the changes to it that might help."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._errors import Refusal
from .._options.parsing import AUTO
from .._options.placement import Placement
from .._options.requested_stack import RequestedStack, RequestedToolkit

Alternative = Mapping[str, Any]  # options of resolve_stack, with their new values

_VARIABLES = {
    "driver": "nvidia_driver_version",
    "kernel_modules": "nvidia_driver_kernel_modules",
    "source": "nvidia_driver_source",
    "allow_replace": "nvidia_driver_allow_replace",
    "take_over": "nvidia_driver_take_over",
    "prebuilt": "nvidia_driver_prebuilt",
    "fabric_manager": "nvidia_driver_fabric_manager",
    "compute_only": "nvidia_driver_compute_only",
    "cuda": "cuda_toolkit_version",
    "compat": "cuda_toolkit_compat",
    "cudnn": "cudnn_version",
    "framework": "gpufleet_framework",
}


class Conflict(Refusal):
    """Its ideas come nearest first, and reach the user only once they have been seen to resolve."""

    def __init__(self, cause: str, *ideas: Alternative | None, advice: str = "") -> None:
        super().__init__(cause, advice or "Leave this host out.")
        self.ideas = [idea for idea in ideas if idea]
        self.advice = advice  # what can be done without changing the request


class Unavailable(Conflict):
    """The request is valid, but the repository does not have it, or is not expected to."""


class Unsupported(Refusal):
    """A system that we do not install on. A play over a mixed inventory passes it by."""


def _at_version(entry: RequestedToolkit, version: str) -> RequestedToolkit:
    sourceless = replace(entry.placement, src=None, checksum=None, version=None)
    return entry if entry.version == version else replace(entry, version=version, placement=sourceless)


def amended(requested: RequestedStack, alternative: Alternative) -> RequestedStack:
    changes = dict(alternative)
    if "cuda" in changes:
        versions = changes.pop("cuda")
        versions = [versions] if isinstance(versions, str) else versions
        # An entry that only changes its version keeps its place; a src is of the old version.
        same = len(versions) == len(requested.toolkits)
        entries = requested.toolkits if same else [RequestedToolkit(version) for version in versions]
        changes["toolkits"] = tuple(
            _at_version(entry, version) for entry, version in zip(entries, versions) if version != "none"
        )
    if "driver" in changes or "source" in changes:
        changes["driver_src"] = False
    if "framework" in changes:
        changes["frameworks"] = changes.pop("framework")
    if "cudnn" in changes:
        changes.update(cudnn_by_toolkit=(), cudnn_placement=Placement())
        changes["toolkits"] = tuple(replace(entry, cudnn=None) for entry in changes.get("toolkits", requested.toolkits))
    return replace(requested, **changes)


def as_options(alternative: Alternative) -> dict[str, Any]:
    options: dict[str, Any] = {name: AUTO if value is None else value for name, value in alternative.items()}
    if "framework" in options:
        options["framework"] = [framework.text for framework in options["framework"] if not framework.environment]
    return options


def describe(alternatives: list[Alternative]) -> str:
    def spelled(value: Any) -> str:
        if isinstance(value, list):
            return spelled(value[0]) if len(value) == 1 else f"[{', '.join(map(spelled, value))}]"
        return str(value).lower() if isinstance(value, bool) or value.isalnum() else f'"{value}"'

    settings = (
        " and ".join(f"{_VARIABLES[option]}: {spelled(value)}" for option, value in as_options(alternative).items())
        for alternative in alternatives
    )
    return f"Set {'; or '.join(settings)}."
