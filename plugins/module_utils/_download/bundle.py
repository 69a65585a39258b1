"""A bundle as a host sees it: files from a path, a URL or the controller, checked on their way into a cache."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote, unquote, urlsplit

from .._errors import BundleFault, Refusal
from .._formats.bundle_manifest import MANIFEST, MAX_MANIFEST_BYTES, REBUILD, Item, Section, inbox_name, read_manifest
from .._options.parsing import UNSET
from .._options.upstreams import Location, read_location
from .._probe.machine import THIS_MACHINE
from .._retry import retry
from .._secrets import has_secret, masked
from .._system import scratch
from .._system.disk import explained, is_inside, require_room
from . import cache
from .context import Download, RunContext
from .download import PARALLEL, fetch, is_cached, read_whole
from .private_files import roots_folder
from .transfer import NotFound, request, shown

_NOT_PUSHED = ("The controller has not sent the bundle's files.", "Run this task without async.")
_BUILD_AGAIN = "Build it again with this run's variables."


class NotPushed(Refusal):
    """The controller answers this by sending the files and calling again."""


@dataclass(frozen=True)
class Address:
    shown: str
    location: Location
    pushed: Download | None = None  # the manifest, where the controller sends files into `location`
    digest: str | None = None  # of the manifest, where the controller reads the same folder


def _folder(path: str) -> Location:
    return Location("file://" + quote(path.rstrip("/")))


def read_address(value: object) -> Address | None:
    """The action plugins put a mapping in the place of a path that the controller has."""
    if isinstance(value, Mapping) and set(value) == {"path", "inbox", "manifest"}:
        path, inbox, digest = str(value["path"]), _folder(str(value["inbox"])), str(value["manifest"])
        here = THIS_MACHINE.read_bytes(f"{path}/{MANIFEST}", MAX_MANIFEST_BYTES + 1)
        if here and hashlib.sha256(here).hexdigest() == digest:  # a shared file system
            return Address(path, _folder(path), digest=digest)
        return Address(path, inbox, Download(inbox.below(inbox_name(MANIFEST, digest)), digest))
    text = str(value or "").strip().rstrip("/").removesuffix(f"/{MANIFEST}")
    if text.lower() in UNSET:
        return None
    if text.endswith((".tar", ".tgz", ".tar.gz")) and not os.path.isdir(text):
        raise BundleFault("gpufleet_bundle names a tar file.", "Unpack it with `tar -xf`, and name the directory.")
    location = _folder(text) if text.startswith("/") and not has_secret(text) else read_location(text)
    if location is None:
        raise BundleFault(
            "gpufleet_bundle is neither a bundle on the controller, an absolute path nor a usable URL.",
            f"Name the directory that holds {MANIFEST}. In a URL, percent-encode spaces and signs, in a password too.",
        )
    return Address(masked(text if text.startswith("/") else location.url), location)


def require_in_bundle(directory: str, name: str) -> None:
    if not is_inside(os.path.realpath(f"{directory}/{name}"), os.path.realpath(directory)):
        raise BundleFault(f"The bundle's file {name} leads out of the bundle through a link.", REBUILD)


class Bundle:
    """Touches nothing until it is asked for a file. With `looks_only`, as in check mode, packages are not fetched."""

    def __init__(self, address: Address, context: RunContext, system: str, looks_only: bool) -> None:
        self.address = address
        self.system = system
        self.looks_only = looks_only
        self.opened = False
        self.wanted: set[str] = set()  # the paths of the files that the controller has to send
        self.expected: set[str] = set()  # and of those that it only has to have
        self._given = context

    @cached_property
    def _context(self) -> RunContext:
        # By host, since files are thrown away after use and the cache may be shared.
        store = roots_folder(self._given.cache, f"bundle/{os.uname().nodename}")
        if self.looks_only:
            store = scratch.new_folder()
            os.chmod(store, 0o755)
        retries = 0 if self.address.location.url.startswith("file:") else self._given.retries
        return replace(self._given, cache=store, retries=retries, supply=None)

    @property
    def manifest(self) -> Location | None:
        return None if self.address.pushed or self.address.digest else self.address.location.below(MANIFEST)

    def close(self) -> None:
        if self.looks_only and "_context" in self.__dict__:
            scratch.remove(self._context.cache)

    @cached_property
    def section(self) -> Section:
        self.opened = True
        sections = read_manifest(self._manifest(), f"{self.address.shown}/{MANIFEST}")
        if self.system not in sections:
            raise BundleFault(
                f"The bundle has nothing for {self.system}, only for {', '.join(sections) or 'no system'}.",
                "Build it again for this host too.",
            )
        current = {item.sha256 for item in sections[self.system].files}
        current |= {self.address.pushed.sha256} if self.address.pushed else set()
        if os.path.isdir(self._context.cache):
            self._discard(set(os.listdir(self._context.cache)) - current)
        return sections[self.system]

    def _manifest(self) -> bytes:
        pushed = self.address.pushed
        try:
            location = _folder(fetch(self._context, [pushed])[0]) if pushed else self.address.location.below(MANIFEST)
            data = read_whole(self._context, location, MAX_MANIFEST_BYTES)
        except NotFound as failure:
            if pushed:
                self.wanted.add(MANIFEST)
                raise NotPushed(*_NOT_PUSHED) from None
            raise BundleFault(
                f"There is no bundle at {self.address.shown}. {failure.cause}",
                f"Set gpufleet_bundle to the directory with {MANIFEST}: on this host, on the controller, or as a URL.",
            ) from None
        if self.address.digest not in (None, hashlib.sha256(data).hexdigest()):
            raise Refusal(f"{self.address.shown}/{MANIFEST} has changed during this run.", "Run again.")
        return data

    def _download(self, item: Item) -> Download:
        name = inbox_name(item.path, item.sha256) if self.address.pushed else item.path
        if self.address.location.url.startswith("file:"):
            require_in_bundle(unquote(urlsplit(self.address.location.url).path), name)
        return Download(self.address.location.below(quote(name)), item.sha256, item.size, not self.address.pushed)

    def _damaged(self, item: Item, cause: str) -> Refusal:
        return BundleFault(f"The bundle's file {item.path} is missing or damaged. {cause}", REBUILD)

    def _take(self, item: Item) -> str | None:
        try:
            return fetch(self._context, [self._download(item)])[0]
        except Refusal as failure:
            if isinstance(failure, NotFound) and self.address.pushed:
                self.wanted.add(item.path)
                return None
            raise self._damaged(item, failure.cause) from None

    def _take_all(self, items: Iterable[Item]) -> dict[Item, str | None]:
        items = list(dict.fromkeys(items))
        with explained(f"copy the bundle's files to {self._context.cache}"):
            lacking = [item for item in items if not is_cached(self._context, self._download(item))]
            require_room(self._context.cache, sum(item.size for item in lacking))
        with ThreadPoolExecutor(PARALLEL) as pool:
            return dict(zip(items, pool.map(self._take, items)))

    def obtain(self, items: Iterable[Item]) -> dict[Item, str]:
        """Each as a file on this host that has the manifest's checksum."""
        paths = self._take_all(items)
        if None in paths.values():
            raise NotPushed(*_NOT_PUSHED)
        return {item: str(path) for item, path in paths.items()}

    def prepare(self, items: Iterable[Item]) -> dict[Item, str]:
        """For a dry run, which goes on to learn all that it needs. Returns those that are here by now."""
        if not self.looks_only:
            return {item: path for item, path in self._take_all(items).items() if path}
        for item in items:
            if self.address.pushed:
                self.expected.add(item.path)
            elif (size := self._size(item)) not in (item.size, None):
                raise self._damaged(item, f"It has {size} bytes, and not {item.size}.")
        return {}

    def _size(self, item: Item) -> int | None:
        def attempt() -> int | None:
            with request(self._context, self._download(item).location) as response:
                return response.length

        try:
            return retry(self._context.retries, attempt)
        except Refusal as failure:
            raise self._damaged(item, failure.cause) from None

    def lay_out(self, paths: Mapping[Item, str], tree: str) -> None:
        for item, path in paths.items():
            os.makedirs(os.path.dirname(f"{tree}/{item.path}"), exist_ok=True)
            if not os.path.lexists(f"{tree}/{item.path}"):
                os.symlink(path, f"{tree}/{item.path}")

    def keys(self, role: str) -> list[bytes]:
        """Candidates only: whoever uses one checks its fingerprint."""
        items = [item for item in self.section.files if item.kind == "key" and item.name == role]
        return [read_whole(self._context, _folder(path), MAX_MANIFEST_BYTES) for path in self.obtain(items).values()]

    def discard(self, items: Iterable[Item]) -> None:
        self._discard({item.sha256 for item in items})

    def _discard(self, digests: set[str]) -> None:
        for digest in digests:
            folder = f"{self._context.cache}/{digest}"
            with suppress(OSError):
                cache.remove(cache.with_folder(folder, cache.ours_in_download(folder, place_is_ours=True)))

    def _items(self, downloads: Sequence[Download]) -> list[Item]:
        by_digest = {item.sha256: item for item in self.section.files}
        if lacking := [download for download in downloads if download.sha256 not in by_digest]:
            raise BundleFault(f"The bundle lacks {shown(lacking[0].location)}.", _BUILD_AGAIN)
        return [by_digest[download.sha256] for download in downloads]

    def fetch(self, downloads: Sequence[Download]) -> list[str]:
        items = self._items(downloads)
        paths = self.obtain(items)
        return [paths[item] for item in items]

    def announce_downloads(self, downloads: Sequence[Download]) -> None:
        items = self._items(downloads)
        self.prepare(items)
        self._given.downloads.update({item.path: item.size for item in items})

    def origin_of(self, sha256: str) -> str | None:
        item = next((item for item in self.section.files if item.sha256 == sha256), None)
        return self._given.nvidia.below(quote(item.path)).url if item else None

    def read(self, location: Location, limit: int) -> bytes:
        name = location.url.removeprefix(f"{self._given.nvidia.url}/")
        for item in self.section.files:
            if item.kind == "file" and item.name == name:
                return read_whole(self._context, _folder(self.obtain([item])[item]), limit)
        raise NotFound(f"The bundle lacks {name}.", _BUILD_AGAIN)
