"""NCCL and its like: those from packages, and those that we put into a toolkit's home."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..._catalog.libraries import LIBRARIES, Library, packaged_library
from ..._stored import CANNOT_READ
from ..._version import major
from ..damage.package_files import is_ruined
from ..machine import Machine
from ..model import Host, Toolkit
from ..packages import traits_of
from ..prefix_records import is_ours, read_installed
from ..recorded import recorded_components

ENTRY = "library-"  # before its name, that of its packages' entry in the host's record


class LibraryCopy(NamedTuple):
    name: str
    version: str
    cuda_major: int | None
    path: str  # of the file that programs load. It may be missing
    method: str  # package or archive
    managed: bool


def soname(library: Library, version: str) -> str:
    return f"{library.stem}.so.{major(version)}"


def package_folders(library: Library, cuda_major: int | None, uses_rpm: bool, architecture: str | None) -> list[str]:
    """Where its packages can have it, the usual place first."""
    system = "/usr/lib64" if uses_rpm else f"/usr/lib/{architecture}-linux-gnu"
    return [f"{system}/{library.folder}/{cuda_major}", system] if library.folder else [system]


def find_libraries(machine: Machine, host: Host, toolkits: Iterable[Toolkit]) -> tuple[LibraryCopy, ...]:
    return (*packaged_copies(machine, host), *(copy for row in toolkits for copy in _in_home(machine, row.path)))


def is_intact(machine: Machine, path: str) -> bool:
    return machine.exists(path) and not is_ruined(machine, machine.resolve(path), 0)


def packaged_copies(machine: Machine, host: Host) -> Iterator[LibraryCopy]:
    for row in filter(None, (packaged_library(package.name, package.version) for package in host.packages)):
        cuda_major = major(row.cuda) if row.cuda else None
        uses_rpm = traits_of(machine, host.system).uses_rpm
        folders = package_folders(row.library, cuda_major, uses_rpm, host.system.architecture)
        paths = [f"{folder}/{soname(row.library, row.version)}" for folder in folders]
        path = next(filter(machine.exists, paths), paths[0])
        is_managed = _is_recorded(machine, row.library, row.package)
        yield LibraryCopy(row.library.name, row.version, cuda_major, path, "package", is_managed)


def _is_recorded(machine: Machine, library: Library, package: str) -> bool:
    try:
        entry = dict(recorded_components(machine)).get(ENTRY + library.name, {})
        return package in (*entry.get("packages", ()), *entry.get("holds", ()))
    except CANNOT_READ:
        return False


def _in_home(machine: Machine, home: str) -> Iterator[LibraryCopy]:
    for name, library in LIBRARIES.items():
        installed = read_installed(machine, home, name) if is_ours(machine, home, name) else None
        if installed and installed.version[:1].isdigit():
            path = os.path.join(home, "lib64", soname(library, installed.version))
            yield LibraryCopy(name, installed.version, installed.cuda_major, path, "archive", True)
