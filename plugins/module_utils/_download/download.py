"""Files from URLs, verified and cached as <cache>/<sha256>/<file name>."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from .._checksum import file_digest, file_hash
from .._errors import Refusal
from .._options.upstreams import Location, read_src_url
from .._probe.machine import THIS_MACHINE
from .._probe.trust import Exposure, exposures, exposures_below, is_among, owner_of
from .._retry import retry
from .._secrets import shown_name
from .._system.accounts import as_account, as_root, require_trusted
from .._system.disk import Lock, explained, require_room, size_text
from . import cache
from .confirm import confirm
from .context import Download, RunContext
from .private_files import private_copy, private_folder, require_source, stranger
from .transfer import NotFound, request, shown
from .unpack import is_web_page, login_page

PARALLEL = 4
MAX_DOWNLOAD_BYTES = 32 * 10**9
MAX_MANIFEST_BYTES = 4 * 10**6


def fetch(context: RunContext, downloads: Sequence[Download]) -> list[str]:
    """The path of each in the cache, in the same order."""
    reader = os.geteuid()
    with as_root():
        if context.supply and not _are_local(downloads):
            return context.supply.fetch(downloads)
        with explained(f"download to {context.cache}"):
            shared = [download for download in downloads if _others_in(context, download)]
            own = [download for download in downloads if download not in shared]
            _require_room(context, own)
            paths = {**_fetch_all(context, own), **(_fetch_among_others(context, shared, reader) if shared else {})}
    return [paths[download] for download in downloads]


def _fetch_all(context: RunContext, downloads: Sequence[Download]) -> dict[Download, str]:
    with ThreadPoolExecutor(PARALLEL) as pool:
        return dict(zip(downloads, pool.map(partial(_fetch_patiently, context), downloads)))


def _others_in(context: RunContext, download: Download) -> list[Exposure]:
    return list(exposures_below(_folder(context, download))) if os.geteuid() == 0 else []


def _fetch_among_others(context: RunContext, downloads: Sequence[Download], reader: int) -> dict[Download, str]:
    """Only its owner writes to a cache that is not root's alone, and root reads a copy that nobody can swap."""
    kept: dict[Download, str] = {}
    if owner := owner_of(context.cache):
        theirs = [one for one in downloads if all(is_among(found, [owner.uid]) for found in _others_in(context, one))]
        with as_account(owner), suppress(OSError):
            kept = _fetch_all(context, [one for one in theirs if not one.location.url.startswith("file:")])
    if passed_over := [one for one in downloads if one not in kept and not _are_local([one])]:
        found = next(iter(_others_in(context, passed_over[0])), "another user could change it")
        context.warnings.append(
            f"The download is not kept, because {found}. Give a gpufleet_cache_dir of root's alone."
        )
    paths = kept if owner and owner.uid == reader else {}
    copies = {
        one: replace(one, location=Location(f"file://{quote(kept[one])}")) if one in kept else one
        for one in downloads
        if one not in paths
    }
    private = _fetch_all(replace(context, cache=private_folder()), list(copies.values()))
    return {**paths, **{one: private[copy] for one, copy in copies.items()}}


def announce_downloads(context: RunContext, downloads: Sequence[Download]) -> None:
    """Refuses unless each can be had."""
    if context.supply and not _are_local(downloads):
        context.supply.announce_downloads(downloads)
        return
    with explained(f"read {context.cache}"):
        _require_room(context, downloads)
        with ThreadPoolExecutor(PARALLEL) as pool:
            at_hand = list(pool.map(partial(_intact, context), downloads))
            lacking = [download for download, path in zip(downloads, at_hand) if not path]
            sizes = list(pool.map(partial(confirm, context), lacking))
        _require_room(context, [replace(download, size=size) for download, size in zip(lacking, sizes)])
        context.downloads.update({file_name(download.location): size for download, size in zip(lacking, sizes)})


def find_in_cache(context: RunContext, downloads: Sequence[Download]) -> list[str] | None:
    """The path of each, if the cache has them all."""
    with explained(f"read {context.cache}"):
        if not all(is_cached(context, one) and not _others_in(context, one) for one in downloads):
            return None
        paths = [path for one in downloads if (path := _intact(context, one))]
    return paths if len(paths) == len(downloads) else None


def find_by_checksum(context: RunContext, sha256: str) -> str | None:
    """A src for a file that the cache or the bundle has."""
    with explained(f"read {context.cache}"):
        path = _intact(context, Download(context.nvidia, sha256))
        return context.supply.origin_of(sha256) if context.supply and not path else path


def _are_local(downloads: Sequence[Download]) -> bool:
    """A src on this host's own disk."""
    return all(download.location.url.startswith("file:") and download.size is None for download in downloads)


def read_whole(context: RunContext, location: Location, limit: int) -> bytes:
    with explained(f"read {shown(location)}"):
        return retry(context.retries, partial(_read_manifest, context, location, limit))


def fetch_json(context: RunContext, location: Location) -> Any | None:
    try:
        data = (context.supply.read if context.supply else partial(read_whole, context))(location, MAX_MANIFEST_BYTES)
    except NotFound:
        return None
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise Refusal(
            f"{shown(location)} is {'an HTML page' if is_web_page(data) else 'not JSON'}, so it is not a manifest.",
            "Check gpufleet_mirror, and whether a proxy asks for a login.",
        ) from None


def obtain(context: RunContext, src: str, checksum: str | None, home: str = "") -> str:
    """`home` is the prefix that it is for, if any. A dry run starts nothing from a src for a prefix."""
    if download := as_download(src, checksum):
        return fetch(context, [download])[0]
    if not os.path.isdir(src) and not os.path.isfile(src):
        raise Refusal(f"{src} is not on this host, or this user cannot see it.", "Copy it there, or correct src.")
    if not checksum:
        require_source(src, home)
        return src
    may_be_swapped = not os.path.isdir(src) and not (context.dry and home) and stranger(exposures(src), home)
    path = private_copy(src) if may_be_swapped else src
    require_checksum(path, checksum, src)
    return path


def require_checksum(path: str, checksum: str, name: str = "") -> None:
    if os.path.isdir(path):
        raise Refusal(f"{path} is a folder, which has no checksum.", "Leave checksum out.")
    with explained(f"read {path}"):
        wanted, found = read_checksum(checksum), file_digest(path)
        if found != wanted:
            raise _mismatch(name or path, path, found, wanted)


def as_download(src: str, checksum: str | None) -> Download | None:
    """None for a path on the host."""
    if "://" not in src:
        return None
    location = read_src_url(src)
    if not checksum:
        raise Refusal("src is a URL, and has no checksum.", "Give checksum as sha256:<64 hex digits>.")
    return Download(location, read_checksum(checksum))


def listed_download(folder: Location, entry: Any) -> Download:
    """From an entry of one of NVIDIA's manifests, which lies in `folder`."""
    path, sha256 = entry["relative_path"], entry["sha256"].lower()
    if not re.fullmatch(r"\w[\w.+-]*(/\w[\w.+-]*)*", path, re.ASCII) or not re.fullmatch(r"[0-9a-f]{64}", sha256):
        raise ValueError(f"bad path or checksum of {path[:80]}")
    return Download(folder.below(path), sha256, int(entry["size"]), listed=True)


def read_checksum(text: str) -> str:
    digits = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise Refusal(f"{text[:80]!r} is not a SHA-256 checksum.", "Give it as sha256:<64 hex digits>.")
    return digits


def file_name(location: Location) -> str:
    return shown_name(location.url).replace("\0", "").lstrip(".")[-80:] or "download"


def _folder(context: RunContext, download: Download) -> str:
    return os.path.join(context.cache, read_checksum(download.sha256))


def _cached(context: RunContext, download: Download) -> list[str]:
    """The files that may be it."""
    folder = _folder(context, download)
    try:
        paths = (os.path.join(folder, name) for name in sorted(os.listdir(folder)) if not name.startswith("."))
        return [path for path in paths if os.path.isfile(path)]
    except FileNotFoundError:
        return []


def _intact(context: RunContext, download: Download) -> str | None:
    """Read again, because a file that was damaged in the cache would otherwise fail every later run."""
    wanted = read_checksum(download.sha256)
    return next((path for path in _cached(context, download) if file_digest(path) == wanted), None)


def is_cached(context: RunContext, download: Download) -> bool:
    return bool(_cached(context, download))


def _require_room(context: RunContext, downloads: Sequence[Download]) -> None:
    sizes = {
        _folder(context, download): download.size or 0
        for download in downloads
        if not (_cached(context, download) or _others_in(context, download))
    }
    if sizes:
        missing = (max(size - THIS_MACHINE.size(f"{folder}/{cache.PARTIAL}"), 0) for folder, size in sizes.items())
        require_room(context.cache, sum(missing))


class _Mismatch(Refusal):
    pass


def _fetch_patiently(context: RunContext, download: Download) -> str:
    passing = (NotFound, _Mismatch) if download.listed else ()
    return retry(context.retries, partial(_fetch_one, context, download), passing)


def _fetch_one(context: RunContext, download: Download) -> str:
    folder, wanted = _folder(context, download), read_checksum(download.sha256)
    unfinished = f"{folder}/{cache.PARTIAL}"
    if path := _intact(context, download):
        return path
    with Lock(f"{folder}/{cache.LOCK}", context.lock_timeout):
        require_trusted(folder)  # in a sticky folder, someone may have made it since we looked
        if path := _intact(context, download):
            return path
        inherited = THIS_MACHINE.size(unfinished) > 0
        found = retry(context.retries, partial(_resume, context, download, unfinished))
        if found != wanted and inherited:  # what an earlier run left may be the bad part
            os.unlink(unfinished)
            found = retry(context.retries, partial(_resume, context, download, unfinished))
        if found != wanted:
            refusal = _mismatch(shown(download.location), unfinished, found, wanted)
            os.unlink(unfinished)
            raise refusal
        path = os.path.join(folder, file_name(download.location))
        if kept := cache.make_room(path):
            context.warnings.append(
                f"{path} was damaged or replaced, and is kept as {kept}. Delete it if you do not need it."
            )
        cache.note(path, wanted, lies_at=unfinished)
        os.chmod(unfinished, 0o644)
        os.rename(unfinished, path)
        return path


def _open_unchecked(path: str, flags: int) -> int:
    """Closed to others until its checksum is right: a link in a mirror could lead to any file that we may read."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _resume(context: RunContext, download: Download, path: str) -> str:
    """Completes the file, and returns its checksum."""
    have = THIS_MACHINE.size(path)
    digest = file_hash(path) if have else hashlib.sha256()
    if have and digest.hexdigest() == read_checksum(download.sha256):
        return digest.hexdigest()
    with request(context, download.location, have) as response:
        if not response.start:
            have, digest = 0, hashlib.sha256()
        if download.size is None and response.length:
            require_room(context.cache, response.length)
        with open(path, "ab" if have else "wb", opener=_open_unchecked) as file:
            for chunk in response.chunks():
                file.write(chunk)
                digest.update(chunk)
                have += len(chunk)
                if download.size is not None and have > download.size:
                    break  # its checksum will tell that it is another file
                if have > MAX_DOWNLOAD_BYTES:
                    os.unlink(path)
                    limit = size_text(MAX_DOWNLOAD_BYTES)
                    raise Refusal(f"{shown(download.location)} is over the limit of {limit}.", "Check the address.")
    return digest.hexdigest()


def _mismatch(name: str, path: str, found: str, wanted: str) -> Refusal:
    with open(path, "rb") as file:
        if is_web_page(file.read(512)):
            return login_page(name, f"the file with checksum {wanted}")
    return _Mismatch(
        f"{name} has the checksum {found}, and not {wanted}.",
        "Check the checksum. If it is right, the file is damaged or cut short: get it again, on the mirror too.",
    )


def _read_manifest(context: RunContext, location: Location, limit: int) -> bytes:
    name, data = shown(location), bytearray()
    with request(context, location) as response:
        if response.downgraded:  # a manifest has no checksum, so TLS is all that vouches for it
            raise Refusal(
                f"{name} redirects to an address without TLS.",
                "Make the mirror redirect to https://, or set gpufleet_mirror to another one.",
            )
        for chunk in response.chunks():
            data += chunk
            if len(data) > limit:
                raise Refusal(f"{name} is over {size_text(limit)}, and so not a manifest.", "Check gpufleet_mirror.")
    return bytes(data)
