"""What is missing or changed of the installed packages and of the prefixes that have a record."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..machine import Machine
from ..model import Cudnn, Host, Toolkit
from ..packages import read_packages, traits_of
from ..prefix_records import CUDNN, TOOLKIT, is_ours
from ..recorded import RECORD_PATH, is_left_to_a_user, recorded_homes, recorded_packages
from .file_status import Change
from .package_files import DamagedPackage, damaged_packages
from .prefix_changes import find_changes


@dataclass(frozen=True)
class FileEvidence:
    packages: tuple[DamagedPackage, ...] = ()
    prefixes: tuple[tuple[str, list[Change]], ...] = ()  # by home
    gone: tuple[tuple[str, str], ...] = ()  # toolkit or cudnn, and where it was
    unreadable: tuple[str, ...] = ()


def read_files(machine: Machine, host: Host, toolkits: Sequence[Toolkit], cudnn: Sequence[Cudnn]) -> FileEvidence:
    recorded, damaged = recorded_homes(machine), damaged_packages(machine, host, host.packages)
    found = {TOOLKIT: {row.path for row in toolkits}, CUDNN: {os.path.dirname(row.path) for row in cudnn}}
    homes = sorted({*found[TOOLKIT], *found[CUDNN], *(machine.resolve(home.path) for home in recorded or ())})
    gone = [
        (home.owner, f"in {home.path}")
        for home in recorded or ()
        if machine.resolve(home.path) not in found[home.owner] and not is_ours(machine, home.path, home.owner)
    ]
    gone += _removed_packages(machine, host, {place for __, place in gone})
    unreadable = [RECORD_PATH] * (recorded is None)
    unreadable += ["The package database"] * (damaged is None or _database_fails(machine, host))
    homes = [home for home in homes if not is_left_to_a_user(machine, home)]
    prefixes = tuple((home, changes) for home in homes if (changes := find_changes(machine, home)))
    return FileEvidence(damaged or (), prefixes, tuple(gone), tuple(unreadable))


def _removed_packages(machine: Machine, host: Host, told: set[str]) -> Iterator[tuple[str, str]]:
    """A toolkit's meta package also goes with a part that a site can do without, so there only nvcc counts."""
    names = {package.name for package in host.packages}
    for name in (root for root in recorded_packages(machine, only_roots=True) if names and root not in names):
        compiler = re.fullmatch(r"cuda-(?:toolkit|compiler)-([0-9]+)-([0-9]+)", name)
        home = f"/usr/local/cuda-{'.'.join(compiler.groups())}" if compiler else None
        if home and f"in {home}" not in told and not machine.exists(f"{home}/bin/nvcc"):
            yield TOOLKIT, f"as package {name}"
        elif re.fullmatch(r"libcudnn[0-9]+(-cuda-[0-9]+)?", name):
            yield CUDNN, f"as package {name}"


def _database_fails(machine: Machine, host: Host) -> bool:
    database = "/var/lib/rpm" if traits_of(machine, host.system).uses_rpm else "/var/lib/dpkg/status"
    return not host.packages and machine.exists(database) and read_packages(machine, host.system) is None
