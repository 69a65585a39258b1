"""The frameworks of gpufleet_environments, which the planner gets beside those of gpufleet_framework."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from ..module_utils._catalog.frameworks import PYTORCH_INDEX
from ..module_utils._errors import Refusal
from ..module_utils._options.environments import VARIABLE, RequestedEnvironment, read_environments
from ..module_utils._options.requested_stack import RequestedFramework
from ..module_utils._version import agree
from ._framework_names import framework_of

with contextlib.suppress(ImportError):  # ansible-core depends on it, but ansible-test imports plugins without
    from packaging.requirements import Requirement


ReadFrameworks = Callable[[str], Sequence[RequestedFramework]]


def environment_frameworks(
    value: object, general: Sequence[RequestedFramework], read: ReadFrameworks
) -> list[RequestedFramework]:
    """An environment that names no framework gets the `general` ones. One that does agrees with them where it can."""
    found = []
    for wanted in (row for row in read_environments(value) if row.state == "present"):
        _require_valid(wanted)
        names_one = wanted.cpu_only or any(framework_of(row.name) for row in wanted.requirements)
        own = [_within(row, general) for row in _own(wanted, read)] if names_one else list(general)
        for one, other in combinations(own, 2):
            if one.name == other.name and set(one.architectures) & set(other.architectures):
                raise Refusal(
                    f"The environment {wanted.path} cannot hold both {one.text} and {other.text}.",
                    f"Name one of them for it in {VARIABLE}. Each release needs a path of its own.",
                )
        found += [replace(row, environment=wanted.path) for row in own]
    return found


def _require_valid(wanted: RequestedEnvironment) -> None:
    """A host has no `packaging`, and would learn of a bad marker or version only from pip, after the driver."""
    for row in (row for row in wanted.requirements if not framework_of(row.name)):
        try:
            Requirement(row.text)
        except (ValueError, RecursionError):
            fix = "Write it as pip reads it, such as \"numpy>=2,<3; python_version >= '3.10'\"."
            raise Refusal(f"{VARIABLE} for {wanted.path} has a bad requirement for {row.name}.", fix) from None


def _own(wanted: RequestedEnvironment, read: ReadFrameworks) -> Sequence[RequestedFramework]:
    lines = [row.text for row in wanted.requirements if framework_of(row.name) not in (None, *wanted.cpu_only)]
    if lines and (wanted.pytorch_build or "").startswith("cu"):
        lines.append(f"--index-url {PYTORCH_INDEX.removesuffix('cu')}{wanted.pytorch_build}")
    try:
        return read("\n".join(lines))
    except Refusal as refusal:
        raise Refusal(
            refusal.cause.replace("gpufleet_framework", f"{VARIABLE} for {wanted.path}"), refusal.fix
        ) from None


def _within(own: RequestedFramework, general: Sequence[RequestedFramework]) -> RequestedFramework:
    for other in (row for row in general if row.name == own.name and not (row.newer or own.newer)):
        releases = tuple(key for key in own.releases if key in other.releases)
        if releases and agree(own.cuda or "", other.cuda or ""):
            bounds = own.patch_bounds or other.patch_bounds
            return replace(own, releases=releases, cuda=own.cuda or other.cuda, patch_bounds=bounds)
    return own
