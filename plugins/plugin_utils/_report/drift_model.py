"""One way in which a host is not what its inventory, its lockfile or its install record says."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from ...module_utils._text import some
from ...module_utils._version import numbers

KINDS = VERSION, HOLD, FILE, SETTING, LEFTOVER, NOT_CHECKED = (
    "version",
    "hold",
    "file",
    "setting",
    "leftover",
    "not_checked",
)
PROVISION = "run the playbook gpufleet.nvidia.provision"


class Drift(NamedTuple):
    kind: str
    message: str
    fix: str


def lacks(what: str, versions: list[str | None]) -> Drift:
    has = some(sorted({version for version in versions if version}, key=numbers)) or "none"
    return Drift(
        VERSION, f"{what} is asked for, and is not installed. The host has: {has}.", f"To install it, {PROVISION}."
    )


def leftover(what: str, tag: str, variables: Mapping[str, object]) -> Drift:
    options = f"--limit HOST --tags {tag} -e {shlex.quote(json.dumps(variables))}"
    return Drift(
        LEFTOVER,
        f"{what} was installed by gpufleet.nvidia, and is no longer asked for.",
        f"Ask for it again. Or, once no job and no other host uses it, {PROVISION} with `{options}`.",
    )
