"""A bundle's table of contents. It finds files and names damaged ones; only signatures make a package trusted."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from .._catalog.systems import own_row
from .._errors import BundleFault
from .._stored import DAMAGE, dump_stored, from_stored, load_stored

if TYPE_CHECKING:
    from .._probe.model import System

FORMAT = 1
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 16 * 10**6
REBUILD = "Copy the bundle again, or build it again."

_SEGMENT = r"[\w+~%:=^@,-][\w.+~%:=^@,-]*"
# These reach file names and apt's and dnf's settings, where nothing may read as syntax or lead out of the bundle.
_PATH = re.compile(rf"{_SEGMENT}(/{_SEGMENT})*", re.ASCII)
_SUITE = re.compile(rf"(\./|/)?({_SEGMENT}(/{_SEGMENT})*/?)?", re.ASCII)
_MAX_PATH = 1000
_ROLES = ("nvidia", "container", "epel", "distro")
_KINDS = ("index", "key", "package", "file")


def _require(condition: object, what: object) -> None:
    if not condition:
        raise ValueError(f"{str(what)[:100]!r} is out of place")


def _require_path(path: str) -> None:
    _require(len(path) <= _MAX_PATH and _PATH.fullmatch(path) and path != MANIFEST, path)


@dataclass(frozen=True)
class Item:
    path: str
    kind: str
    sha256: str
    size: int
    origin: str  # the URL that it came from, without credentials
    name: str = ""  # of an rpm as dnf spells it, or of a file as its upstream has it
    listed_as: str = ""  # its checksum in an index that has another kind than SHA-256

    def __post_init__(self) -> None:
        _require_path(self.path)
        _require(self.kind in _KINDS, self.kind)
        _require(re.fullmatch(r"[0-9a-f]{64}", self.sha256), self.sha256)
        _require(isinstance(self.size, int) and not isinstance(self.size, bool) and self.size >= 0, self.size)
        if self.name:
            _require_path(self.name)


@dataclass(frozen=True)
class Archive:
    """A repository with its own signed index, and some of its packages."""

    path: str
    role: str  # which key must have signed it: one with a known fingerprint, or for `distro` one that the host has
    suite: str = ""
    components: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require(self.role in _ROLES, self.role)
        _require(len(self.suite) <= _MAX_PATH and _SUITE.fullmatch(self.suite), self.suite)
        for path in (self.path, *self.components):
            _require_path(path)


@dataclass(frozen=True)
class Section:
    """All that a bundle has for one system."""

    stacks: tuple[str, ...]
    kernels: tuple[str, ...]
    repositories: tuple[Archive, ...]
    files: tuple[Item, ...]

    def below(self, archive: Archive, kind: str) -> dict[str, Item]:
        """By their paths inside the repository."""
        top = f"{archive.path}/"
        return {item.path[len(top) :]: item for item in self.files if item.kind == kind and item.path.startswith(top)}


def inbox_name(path: str, sha256: str) -> str:
    return f"{sha256[:16]}-{path.rpartition('/')[2]}"


def system_name(system: System) -> str:
    release = system.release
    if row := own_row(system.distribution, release):
        release = row.release
    elif base := system.row:  # a derivative goes by its base, which all its point releases share
        release = base.codename
    return "-".join(filter(None, (system.distribution, release, system.architecture))).lower()


def read_manifest(data: bytes, where: str) -> dict[str, Section]:
    if len(data) > MAX_MANIFEST_BYTES:
        raise BundleFault(f"{where} is over {MAX_MANIFEST_BYTES // 10**6} MB, and so not a bundle's manifest.", REBUILD)
    try:
        stored = load_stored(data, where, FORMAT)
        return {name: from_stored(Section, section) for name, section in stored["systems"].items()}
    except DAMAGE as error:
        raise BundleFault(f"{where} is damaged, or not a bundle's manifest ({error!r}).", REBUILD) from None


def dump_manifest(sections: Mapping[str, Section]) -> bytes:
    systems = {name: asdict(sections[name]) for name in sorted(sections)}
    return dump_stored(FORMAT, {"systems": systems}).encode()
