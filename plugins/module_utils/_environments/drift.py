"""Compares the facts of a host's environments with the variables. It runs on the controller."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._errors import Refusal
from .._formats.lockfile import LockedStack
from .._options.environments import RequestedEnvironment
from .._probe.environments import as_pins
from .._session.component import Difference
from .._text import some
from .target import locked_release


def differences(
    asked: Sequence[RequestedEnvironment], found: Mapping[str, Any], has_gpus: bool, locked: LockedStack | None
) -> Iterator[Difference]:
    """`found` has the facts by path. A host without GPUs gets only some environments, so none is missed there."""
    present = {wanted.path: wanted for wanted in asked if wanted.state == "present"}
    for path in (path for path in found if path not in present):
        yield Difference(
            "leftover",
            f"The environment {path} was made by gpufleet.nvidia, and is no longer asked for.",
            "Ask for it again. Or, once no job and no other host uses it, give it `{state: absent}` in"
            " gpufleet_environments and run the playbook gpufleet.nvidia.provision.",
        )
    for path, wanted in present.items():
        facts = found.get(path)
        if not facts or not facts["requirements"]:
            if facts or has_gpus:
                yield Difference(
                    "version", f"The environment {path} is asked for, and is missing or has lost its Python."
                )
        elif facts["requirements"] != wanted.digest:
            yield Difference("version", f"The environment {path} was made from other requirements.")
        elif facts["changes"]:
            yield Difference("version", f"In the environment {path}, {some(facts['changes'])}.")
        else:
            yield from _from_lockfile(wanted, facts, locked)


def _from_lockfile(
    wanted: RequestedEnvironment, facts: Mapping[str, Any], locked: LockedStack | None
) -> Iterator[Difference]:
    try:
        release = locked_release(wanted, locked)
    except Refusal as refusal:
        yield Difference("version", refusal.cause, refusal.fix)
        return
    if release and (lacking := sorted(set(release.components) - set(as_pins(facts["packages"])))):
        yield Difference("version", f"The environment {wanted.path} lacks the locked {some(lacking)}.")
