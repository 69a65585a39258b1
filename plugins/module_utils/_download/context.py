"""The settings and the findings of one run, as downloads and installs into a prefix need them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from .._options.upstreams import Location
from .._probe.damage.file_status import Inspection
from .._system.change_set import ChangeSet


def default_cache() -> str:
    if os.geteuid() == 0:
        return "/var/cache/gpufleet"
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpufleet")


@dataclass(frozen=True)
class Download:
    location: Location
    sha256: str
    size: int | None = None
    listed: bool = False  # by the server itself, so if it is missing or differs the server may be synchronising


@dataclass(frozen=True)
class Source:
    """What a record keeps of a src, beside its name or checksum."""

    fingerprint: str | None = None
    path: str | None = None


NO_SOURCE = Source()


class Supply(Protocol):
    """Takes the place of the network."""

    @property
    def manifest(self) -> Location | None:
        """The list of checksums, where nothing else vouches for it."""

    def fetch(self, downloads: Sequence[Download]) -> list[str]: ...

    def announce_downloads(self, downloads: Sequence[Download]) -> None: ...

    def read(self, location: Location, limit: int) -> bytes: ...

    def origin_of(self, sha256: str) -> str | None:
        """A URL under which `fetch` gives the file with this checksum."""


@dataclass
class RunContext(ChangeSet):
    dry: bool
    nvidia: Location  # https://developer.download.nvidia.com, or its mirror
    architecture: str  # x86_64 or aarch64
    cache: str = field(default_factory=default_cache)
    ca_path: str | None = None
    retries: int = 3
    lock_timeout: int = 600
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    claimed: dict[str, str] = field(default_factory=dict)  # links of this run, with their targets
    downloads: dict[str, int] = field(default_factory=dict)  # bytes by file, that a dry run would fetch
    supply: Supply | None = None
    takes_notes: bool = False  # may note in a record what it had to hash, which is no change to report
    inspections: dict[tuple[str, str], Inspection] = field(default_factory=dict)  # by home and owner
    installer: str | None = None  # uid@host of this run

    def signature(self, home: str) -> str | None:
        """What the record of an install by this run says of its origin."""
        return self.installer and f"{self.installer}:{home}"


# Called with a version and a CUDA major, as far as they are known, once files have told them. It may refuse.
Check = Callable[[str, "int | None"], None]
