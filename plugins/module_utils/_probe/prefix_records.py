"""The records of what we installed into a prefix. They lie in the prefix, so that hosts that share it share them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from .._stored import DAMAGE, checked
from .machine import Machine

DIRECTORY = ".gpufleet"
TOOLKIT = "toolkit"
CUDNN = "cudnn"
ENVIRONMENT = "environment"  # the script, the modulefile and the compiler's links
FORMAT = 1


@dataclass(frozen=True)
class Installed:
    version: str
    method: str  # archive, runfile or conda
    cuda_major: int | None = None
    components: tuple[str, ...] = ()
    source: str | None = None  # of a src: its sha256 where one was given, or else its file name


def as_installed(stored: Any) -> Installed:
    return checked(Installed(**{**stored, "components": tuple(stored["components"])}))


def record_path(home: str, owner: str) -> str:
    return f"{home}/{DIRECTORY}/{owner}.json"


def is_ours(machine: Machine, home: str, owner: str) -> bool:
    """Also while a conda run is under way, or was killed."""
    return machine.exists(record_path(home, owner))


def read_installed(machine: Machine, home: str, owner: str) -> Installed | None:
    """None also for a record that cannot be read; whoever writes there refuses it with the reason."""
    try:
        stored = json.loads(machine.read(record_path(home, owner)))
        return as_installed(stored["installed"]) if stored["format"] <= FORMAT else None
    except DAMAGE:
        return None
