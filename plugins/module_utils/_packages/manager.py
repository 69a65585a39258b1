"""What we ask of a package manager. Each one has a folder beside this file."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from .._plan.requests import Build
from .._plan.transaction import Available, Change, Request
from .._system.disk import require_room
from .._system.ledger_files import File

_SPARE_BYTES = 100 * 10**6  # for a file beside its old version, the database, and what scripts write


def require_room_to_unpack(added_bytes: int) -> None:
    """apt looks only at its downloads, and rpm only once the services that use the old files are stopped."""
    require_room("/usr", max(added_bytes, 0) + _SPARE_BYTES)


class Manager(Protocol):
    hold_plugin: str | None  # the package without which holds have no effect
    shield_hides_packages: bool  # with `shield_driver`, NVIDIA's driver packages are missing from the index
    resumes_by_name: bool  # it plans around half-unpacked packages only if it is asked for all that they need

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

    def mark_asked_for(self, names: Collection[str]) -> None: ...

    def held(self) -> set[str]: ...

    def hold(self, versions: Mapping[str, str]) -> None: ...

    def release(self, names: Iterable[str]) -> None: ...

    def new_keys(self) -> list[str]:
        """Staged keys that the transaction will import into the package database."""

    def forget_keys(self, keys: Iterable[str]) -> None: ...
