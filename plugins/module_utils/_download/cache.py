"""Which files in the cache we put there. gpufleet_cache_dir may name a folder with other things in it.

Beside each file lies a note of its checksum. The note is a link, since one call makes that whole.
"""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress

from .._checksum import file_digest
from .._probe.damage.file_status import is_blank
from .._system.disk import remove_empty

PARTIAL, LOCK, OUTBOX = ".partial", ".lock", "bundle-for-"
_NOTE = ".gpufleet-"
_CHECKSUM = re.compile(r"[0-9a-f]{64}")
_SCRATCH = re.compile(r"\.(fetch|draft)-\w{8}")  # tempfile's folders, which a killed run leaves


def _note_of(path: str) -> str:
    return f"{os.path.dirname(path)}/{_NOTE}{os.path.basename(path)}"


def _stamp(path: str) -> str:
    status = os.lstat(path)
    return f"{status.st_size}:{status.st_mtime_ns}"


def note(path: str, sha256: str, lies_at: str | None = None) -> None:
    """`lies_at` is where the file is until it gets its name. On a file system without links it just stays later."""
    with suppress(FileNotFoundError):
        os.unlink(_note_of(path))
    with suppress(OSError):
        os.symlink(f"{sha256}:{_stamp(lies_at or path)}", _note_of(path))


def is_ours(path: str, sha256: str | None = None) -> bool:
    """`sha256` stands in for a note, where something else proves that we put a file with this checksum there."""
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    noted, __, stamp = (os.readlink(_note_of(path)) if os.path.islink(_note_of(path)) else "").partition(":")
    return stamp == _stamp(path) or (bool(noted or sha256) and file_digest(path) in (noted, sha256))


def make_room(path: str) -> str | None:
    """For a download whose name a file with another checksum has. Returns where that is kept, if it holds anything."""
    if not os.path.lexists(path):
        return None
    if os.path.isfile(path) and (not os.lstat(path).st_size or is_ours(path) or is_blank(path)):
        os.unlink(path)
        return None
    kept = next(name for number in itertools.count(1) if not os.path.lexists(name := f"{path}.changed-{number}"))
    os.rename(path, kept)
    return kept


def free_name(path: str) -> str:
    """For a file that may have any name with its ending: this one, unless someone else's file has it."""
    folder, name = os.path.split(path)
    names = (f"{folder}/{number}-{name}" if number else path for number in itertools.count())
    return next(name for name in names if not os.path.lexists(name) or is_ours(name))


def is_scratch(path: str) -> bool:
    return bool(_SCRATCH.fullmatch(os.path.basename(path))) and os.path.isdir(path) and not os.path.islink(path)


def _paths(folder: str) -> list[str]:
    """Nothing behind a link, or in another user's folder."""
    is_own = os.path.isdir(folder) and not os.path.islink(folder) and os.stat(folder).st_uid == os.geteuid()
    return [f"{folder}/{name}" for name in sorted(os.listdir(folder))] if is_own else []


def ours_in(folder: str, sha256: str | None = None, but: Collection[str] = ()) -> list[str]:
    """With the notes, and with what a killed run left."""
    kept = {*but, *map(_note_of, but)}
    return [
        path
        for path in (path for path in _paths(folder) if path not in kept)
        if (os.path.basename(path).startswith(_NOTE) and os.path.islink(path))
        or is_scratch(path)
        or is_ours(path, sha256)
    ]


def ours_in_download(folder: str, place_is_ours: bool) -> list[str]:
    """Earlier releases left no notes. Where only we keep downloads, a file with its folder's checksum is one."""
    if not _CHECKSUM.fullmatch(sha256 := os.path.basename(folder)):
        return []
    unfinished = [path for path in _paths(folder) if os.path.basename(path) in (PARTIAL, LOCK)]
    return sorted({*unfinished, *ours_in(folder, sha256 if place_is_ours else None)})


def ours_in_cache(cache: str, place_is_ours: bool) -> list[str]:
    """All of this host's, and the folders that may then be empty."""
    found = _downloads(cache, place_is_ours) + with_folder(f"{cache}/upgrade", ours_in(f"{cache}/upgrade"))
    store = f"{cache}/bundle/{os.uname().nodename}"
    if _paths(f"{cache}/bundle") and os.path.isdir(store):
        found += [*_downloads(store, True), store, f"{cache}/bundle"]
    for outbox in (path for path in _paths(cache) if os.path.basename(path).startswith(OUTBOX)):
        found += ours_in_outbox(outbox)
    return found


def ours_in_outbox(outbox: str) -> list[str]:
    """What a builder has gathered for a bundle."""
    built = [path for path in _paths(outbox) if _CHECKSUM.fullmatch(os.path.basename(path))]
    built = [path for path in built if is_ours(path, os.path.basename(path))] + ours_in(outbox)
    fetched = [*_downloads(f"{outbox}/partial", True), *filter(os.path.isdir, [f"{outbox}/partial"])]
    return with_folder(outbox, [*built, *fetched, *{f"{outbox}/{LOCK}"}.intersection(_paths(outbox))])


def _downloads(cache: str, place_is_ours: bool) -> list[str]:
    return [path for folder in _paths(cache) for path in with_folder(folder, ours_in_download(folder, place_is_ours))]


def with_folder(folder: str, paths: list[str]) -> list[str]:
    return [*paths, folder] if paths else []


def remove(paths: Iterable[str]) -> None:
    """Removes paths that were listed above. Notes go after their files, and a folder only if it is empty by then."""
    for path in sorted(set(paths), key=lambda path: (-path.count("/"), os.path.basename(path).startswith(_NOTE))):
        if os.path.islink(path) or not os.path.isdir(path):
            for gone in (path, _note_of(path)):
                with suppress(FileNotFoundError):
                    os.unlink(gone)
        elif is_scratch(path):
            shutil.rmtree(path)
        else:
            remove_empty(path)
