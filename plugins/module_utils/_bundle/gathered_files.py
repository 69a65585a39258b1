"""What a builder has gathered: the entries of the manifest, and the files that the controller does not have yet."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .._catalog.packages import is_kernel_package
from .._checksum import file_digest
from .._download.cache import OUTBOX
from .._download.confirm import confirm
from .._download.context import Download, RunContext
from .._download.download import fetch, file_name, read_whole
from .._download.private_files import roots_folder
from .._errors import Refusal
from .._formats.bundle_manifest import Archive, Item
from .._options.upstreams import Location
from .._packages.keys import verified_key_file
from .._packages.manager import Manager
from .._packages.staged import StagedRepositories
from .._secrets import public_url
from .._system.disk import make_directories, require_room


def outbox_of(context: RunContext, system: str) -> str:
    return roots_folder(context.cache, OUTBOX + system)


def is_carried(name: str) -> bool:
    """Headers may depend on their kernel, which the host has and we never install."""
    return not is_kernel_package(name) and not name.startswith("linux-firmware")


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._]+", "-", re.sub(r"^[\w+]+:/*", "", public_url(text))).strip("-.")[-100:]


@dataclass(frozen=True)
class PackageCopy:
    """One copy of a package."""

    name: str
    version: str
    repository: str  # its directory in the bundle
    location: str
    origin: str
    size: int
    sha256: str  # empty where the index has another kind of checksum
    spelled: str = ""
    listed_as: str = ""

    def item(self, sha256: str) -> Item:
        path = f"{self.repository}/{os.path.normpath(self.location)}"
        return Item(path, "package", sha256, self.size, public_url(self.origin), self.spelled, self.listed_as)


class GatheredFiles:
    """Files wait in `outbox` under their checksums. With `looks_only` no package or archive is fetched."""

    manifest = None

    def __init__(
        self, context: RunContext, system: str, have: Mapping[str, int], listed: Mapping[str, str], looks_only: bool
    ) -> None:
        self.system = system
        self.outbox = outbox_of(context, system)
        self.items: dict[str, Item] = {}
        self.fetched_bytes = 0
        self._context = replace(context, supply=None)
        self._have = dict(have)  # sizes by checksum
        self._listed = listed  # checksums by `listed_as`
        self._looks_only = looks_only

    def _has(self, sha256: str) -> bool:
        """Whether the controller has this file, or an interrupted build left it in the outbox."""
        path = f"{self.outbox}/{sha256}"
        if sha256 not in self._have and os.path.isfile(path) and file_digest(path) == sha256:
            self._have[sha256] = os.path.getsize(path)
        return sha256 in self._have

    def _keep(self, source: str, sha256: str, move: bool) -> None:
        if not self._has(sha256) and not self._looks_only:
            make_directories(self.outbox)
            # Half a file under its checksum would not be known as ours.
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.outbox) as folder:
                (shutil.move if move else shutil.copyfile)(source, draft := f"{folder}/file")
                os.chmod(draft, 0o644)  # for the login that fetches it
                os.replace(draft, f"{self.outbox}/{sha256}")
            self._have[sha256] = os.path.getsize(f"{self.outbox}/{sha256}")

    def _list(self, item: Item) -> None:
        self.items[item.path] = item

    def add_index(self, path: str, source: str, origin: str) -> None:
        sha256 = file_digest(source)
        self._list(Item(path, "index", sha256, os.path.getsize(source), public_url(origin)))
        self._keep(source, sha256, move=False)

    def _add_bytes(self, item: Item, data: bytes) -> None:
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            self._keep(file.name, item.sha256, move=False)
        self._list(item)

    def add_keys(self, staged: StagedRepositories, archives: Iterable[Archive], at_hand: list[bytes]) -> None:
        for role in sorted({archive.role for archive in archives} - {"distro"}):
            repository = staged.upstreams.repository(role, staged.system, staged.architecture)
            key, origin = verified_key_file(staged, repository, at_hand), public_url(repository.key_urls[0].url)
            path = f"{self.system}/keys/{role}.asc"
            self._add_bytes(Item(path, "key", hashlib.sha256(key).hexdigest(), len(key), origin, role), key)

    def add_packages(self, manager: Manager, offered: Iterable[PackageCopy]) -> set[str]:
        """Takes one copy of each. Returns the repositories that they came from."""
        copies: dict[tuple[str, str], list[PackageCopy]] = {}
        for copy in offered:
            copies.setdefault((copy.name, copy.version), []).append(copy)
        known = ((key, row, self._listed.get(row.listed_as, row.sha256)) for key in copies for row in copies[key])
        taken = {key: (row, sha256) for key, row, sha256 in known if self._has(sha256)}
        lacking = sorted(set(copies) - set(taken))
        size = sum(copies[key][0].size for key in lacking)
        require_room(self.outbox, size)
        self.fetched_bytes += size
        while lacking and not self._looks_only:
            versions = dict(lacking)  # one version of a name at a time
            taken.update(self._fetch_packages(manager, versions, copies))
            lacking = [key for key in lacking if key not in taken]
        for copy, sha256 in taken.values():
            self._list(copy.item(sha256))
        return {copy.repository for copy, __ in taken.values()}

    def _fetch_packages(
        self, manager: Manager, versions: Mapping[str, str], copies: Mapping[tuple[str, str], list[PackageCopy]]
    ) -> dict[tuple[str, str], tuple[PackageCopy, str]]:
        paths, taken = manager.fetch(versions, self.outbox), {}
        for key in versions.items():
            sha256 = file_digest(paths[key[0]]) if key[0] in paths else None
            copy = next((row for row in copies[key] if row.sha256 in (sha256, "")), None)
            if copy is None or sha256 is None:
                raise Refusal(
                    f"{' '.join(key)} does not match its repository's index.",
                    "Run again later: the repository may be synchronising.",
                )
            self._keep(paths[key[0]], sha256, move=True)
            taken[key] = copy, sha256
        return taken

    def _file(self, location: Location, sha256: str, size: int, name: str = "") -> Item:
        path = f"files/{sha256[:12]}/{slug(file_name(location)) or 'download'}"
        return Item(path, "file", sha256, size, public_url(location.url), name)

    def add_file(self, path: str, origin: Location, name: str = "") -> str:
        sha256, size = file_digest(path), os.path.getsize(path)
        self.fetched_bytes += 0 if self._has(sha256) else size
        self._list(self._file(origin.below(os.path.basename(path)), sha256, size, name))
        self._keep(path, sha256, move=True)
        return sha256

    def announce_downloads(self, downloads: Sequence[Download]) -> None:
        """What a host's dry run would announce is what the bundle has to hold."""
        lacking = list({download.sha256: download for download in downloads if not self._has(download.sha256)}.values())
        paths = [] if self._looks_only else fetch(replace(self._context, cache=f"{self.outbox}/partial"), lacking)
        for download, path in zip(lacking, paths):
            self._keep(path, download.sha256, move=True)
        told = {download.sha256: confirm(self._context, download) for download in lacking} if self._looks_only else {}
        sizes = {**told, **self._have}
        self.fetched_bytes += sum(sizes[download.sha256] for download in lacking)
        for download in downloads:
            self._list(self._file(download.location, download.sha256, sizes[download.sha256]))

    def fetch(self, downloads: Sequence[Download]) -> list[str]:
        return fetch(self._context, downloads)

    def origin_of(self, sha256: str) -> str | None:
        return None

    def read(self, location: Location, limit: int) -> bytes:
        """One of NVIDIA's lists of archives, which the hosts will want to read too."""
        data = read_whole(self._context, location, limit)
        name = location.url.removeprefix(f"{self._context.nvidia.url}/")
        self._add_bytes(self._file(location, hashlib.sha256(data).hexdigest(), len(data), name), data)
        return data
