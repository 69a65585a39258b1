"""What apt and dnf have in common, for us."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from .._catalog.systems import OperatingSystem
from .._download.network import trusted_certificates
from .._options.upstreams import Upstreams
from .._plan.requests import Build
from .._plan.transaction import Available, Change, Request
from .._system.disk import require_room
from .._system.ledger import File, write_file
from .._system.scratch import new_folder
from .._system.shell import Shell

if TYPE_CHECKING:
    from .._download.bundle import Bundle

SITE_CA = "/etc/gpufleet/ca.pem"
_SPARE_BYTES = 100 * 10**6  # for a file beside its old version, the database, and what scripts write


class _Certificates(File):
    def __str__(self) -> str:
        return "(the private CA, and the host's own)\n"


@dataclass(frozen=True)
class LocalRepository:
    """An unpacked installer."""

    directory: str
    key: bytes


@dataclass
class Stage:
    """Repository settings that exist only in a scratch directory until a transaction has passed its checks."""

    shell: Shell
    system: OperatingSystem
    architecture: str
    upstreams: Upstreams
    warnings: list[str]
    shield_driver: bool  # the host's driver came from elsewhere, and NVIDIA's repository must not move it
    files: dict[str, File | None] = field(default_factory=dict)  # None: ours, and no longer wanted
    local: LocalRepository | None = None  # takes the place of NVIDIA's network repository
    litter: list[str] = field(default_factory=list)  # patterns for what the tools cache about the scratch directory
    package_urls: list[str] = field(default_factory=list)  # what a dry run would fetch
    ca_path: str | None = None
    bundle: Bundle | None = None  # takes the place of every repository
    index_is_fresh: bool = False  # this run's plan has just refreshed it, and kept it

    @cached_property
    def certificates(self) -> File | None:
        return _Certificates(trusted_certificates(self.ca_path)) if self.ca_path else None

    def staged_ca(self) -> str | None:
        path = f"{self.scratch}/ca.pem"
        write_file(path, self.certificates)
        return path if self.certificates else None

    def keeps_ca(self, upstream: str) -> bool:
        """An entry that stays on the host needs the CA too, or the host's own updates would fail on it."""
        mirror = self.upstreams.mirrors.get(upstream)
        if keeps := bool(self.certificates and mirror and mirror.url.startswith("https:")):
            self.files[SITE_CA] = self.certificates
        return keeps

    @cached_property
    def scratch(self) -> str:
        return new_folder()

    def close(self) -> None:
        if "scratch" in self.__dict__:
            shutil.rmtree(self.__dict__.pop("scratch"), ignore_errors=True)
        while self.litter:
            for path in glob.glob(self.litter.pop()):
                shutil.rmtree(path, ignore_errors=True) if os.path.isdir(path) else write_file(path, None)


def require_room_to_unpack(added_bytes: int) -> None:
    """apt looks only at its downloads, and rpm only once the services that use the old files are stopped."""
    require_room("/usr", max(added_bytes, 0) + _SPARE_BYTES)


class Manager(Protocol):
    hold_plugin: str | None  # the package without which holds have no effect

    def wait_for_locks(self) -> None: ...

    def index(self, source: str | None) -> list[Available]:
        """A fresh index, with the repositories that `source` needs staged. None needs only the host's own."""

    def keep_index(self) -> bool:
        """Leaves what `index` has fetched where the next module finds it. Returns whether there is any."""

    def versions(self, names: Iterable[str]) -> list[Available]:
        """After `index`: the rows of these exact names, also of those that the index leaves out."""

    def fetch(self, versions: Mapping[str, str], directory: str) -> dict[str, str]:
        """After `index`: downloads exactly these packages, checked by signature, and returns their paths by name.

        They may be installed, held or in another stream. Those that no repository has are left out.
        """

    def prepare(self, versions: Mapping[str, str]) -> None:
        """What a dry run calls in place of `fetch`: a bundle then checks these packages, and has them sent."""

    def builds(self, suffix: str) -> list[Build]:
        """From the last index: every version of the packages whose names end so."""

    def with_dkms(self, request: Request) -> Request:
        """Stages what dkms needs."""

    def simulate(self, request: Request) -> list[Change]: ...

    def download_sizes(self, request: Request, changes: list[Change]) -> dict[str, int]:
        """Bytes, by file."""

    def driver_files(self, request: Request) -> dict[str, File | None]:
        """Settings that belong to this driver and not to the repository."""

    def download(self, request: Request, changes: list[Change]) -> None: ...

    def check_files(self, request: Request, changes: list[Change], gone: Collection[str]) -> None:
        """Refuses to overwrite another package, as far as that can be known. A dry run has removed `gone` by now."""

    def execute(self, request: Request, changes: list[Change]) -> None: ...

    def requirements(self) -> dict[str, list[set[str]]]: ...

    def mark_dependencies(self, names: Collection[str]) -> set[str]:
        """Of packages that have just come with others. Returns those that now count as dependencies."""

    def asked_for(self, names: Collection[str]) -> set[str]:
        """Those that count as installed by name."""

    def held(self) -> set[str]: ...

    def hold(self, versions: Mapping[str, str]) -> None: ...

    def release(self, names: Iterable[str]) -> None: ...

    def new_keys(self) -> list[str]:
        """Staged keys that the transaction will import into the package database."""

    def forget_keys(self, keys: Iterable[str]) -> None: ...
