"""Reads a virtual environment that this collection made. It runs nothing of it.

PATH/bin, lib, pyvenv.cfg ...  ->  .gpufleet-venv/current/...
PATH/.gpufleet-venv/current    ->  one of the generations beside it, each a whole virtual environment
"""

from __future__ import annotations

import glob
import os
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from .._stored import CANNOT_READ, from_stored, load_stored
from .machine import Machine

STORE = ".gpufleet-venv"
CURRENT = f"{STORE}/current"
RECORD = "gpufleet.json"  # in each generation
FORMAT = 1
GENERATION = re.compile(r"[0-9a-f]{8}")
PIN = re.compile(r"[a-z0-9][a-z0-9-]*==[0-9][\w.+!]*", re.ASCII)


@dataclass(frozen=True)
class Build:
    name: str
    release: str  # as the catalog labels it
    cuda: str

    def __str__(self) -> str:
        return f"{self.name} {self.release} for CUDA {self.cuda}"


@dataclass(frozen=True)
class Made:
    """What a generation was made of."""

    generation: str
    requirements: str  # their digest
    python: str  # such as 3.11
    architecture: str
    made_by: str  # uid@host
    builds: tuple[Build, ...] = ()
    cpu_only: tuple[str, ...] = ()
    packages: dict[str, str] = field(default_factory=dict)  # all that the requirements brought
    bounded: tuple[str, ...] = ()  # those whose version was asked for
    seeded: tuple[str, ...] = ()  # pip and its like, which came with venv
    files: dict[str, str] = field(default_factory=dict)  # the digests of those that belong to no package
    levels: int = 0  # of directories that we made, from its path upwards

    def __post_init__(self) -> None:
        # Its owner can write this, and it reaches paths, pip and the lockfile.
        if not GENERATION.fullmatch(self.generation) or not all(map(PIN.fullmatch, as_pins(self.packages))):
            raise ValueError("a name is out of place")

    @property
    def on_gpu(self) -> list[str]:
        """The frameworks that have to compute on a GPU. A torch that another package brought is one too."""
        names = [build.name for build in self.builds] + ["torch"] * ("torch" in self.packages)
        return [name for name in dict.fromkeys(names) if name not in self.cpu_only]


def as_pins(packages: dict[str, str]) -> tuple[str, ...]:
    return tuple(f"{name}=={version}" for name, version in sorted(packages.items()))


def load_made(machine: Machine, path: str) -> Made | None:
    """None where no generation is in use. Raises one of CANNOT_READ."""
    record = f"{path}/{CURRENT}/{RECORD}"
    if not machine.exists(f"{path}/{CURRENT}"):
        return None
    stored = load_stored(machine.read(record), record, FORMAT)
    return from_stored(Made, {key: value for key, value in stored.items() if key != "format"})


def read_made(machine: Machine, path: str) -> Made | None:
    try:
        return load_made(machine, path)
    except CANNOT_READ:
        return None


def distributions(machine: Machine, home: str) -> dict[str, tuple[str, str]]:
    """By name, the version and the metadata folder of each package that is installed."""
    folders = machine.glob(f"{glob.escape(home)}/lib/python*/site-packages/*.dist-info")
    parts = ((*os.path.basename(folder).removesuffix(".dist-info").rpartition("-"), folder) for folder in folders)
    return {re.sub(r"[-_.]+", "-", name).lower(): (version, folder) for name, __, version, folder in parts}


def versions_in(machine: Machine, home: str) -> dict[str, str]:
    return {name: version for name, (version, __) in distributions(machine, home).items()}


def departures(made: Made, present: dict[str, str], is_locked: bool) -> list[str]:
    """How it has left what was asked for. A user may move a package whose version nobody named."""
    return [
        f"{name} is {present[name]} and not {version}" if name in present else f"{name} is missing"
        for name, version in sorted(made.packages.items())
        if name not in present or (present[name] != version and (is_locked or name in made.bounded))
    ]


def environment_facts(machine: Machine, path: str) -> dict[str, Any]:
    made = read_made(machine, path) if machine.exists(f"{path}/bin/python") else None
    present = versions_in(machine, path) if made else {}
    return {
        "path": path,
        "python": made and made.python,
        "requirements": made and made.requirements,
        "builds": [asdict(build) for build in made.builds] if made else [],
        "packages": {name: present[name] for name in made.packages if name in present} if made else {},
        "changes": departures(made, present, is_locked=False) if made else [],
    }
