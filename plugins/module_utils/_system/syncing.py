"""Gets our own files onto the disk. A sync of a whole file system would wait for everyone else's writes too."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO

from .drafts import opened
from .files import sync_directory

_AT_ONCE = 16  # a file system serves the calls that wait together with one commit
_STRETCH = 16 << 20


def write_out(file: IO[bytes], chunks: Iterable[bytes | memoryview]) -> int:
    """Returns the size. The disk starts on a large file while the rest is still unpacked, so the sync is short."""
    size = started = 0
    for chunk in chunks:
        size += file.write(chunk)
        if size - started >= _STRETCH:
            with suppress(OSError):  # for pages that were just written, this starts the write-back and keeps them
                os.posix_fadvise(file.fileno(), started, size - started, os.POSIX_FADV_DONTNEED)
            started = size
    return size


def sync_files(paths: Iterable[str]) -> None:
    """A link is synced with its folder."""
    _each(_sync_file, [path for path in paths if os.path.isfile(path) and not os.path.islink(path)])


def sync_names(home: str, names: Iterable[str]) -> None:
    """Makes it last that these paths below home came or went, with the folders that lead to them."""
    folders = set()
    for name in names:
        while name and (name := os.path.dirname(name)) not in folders:
            folders.add(name)
    _each(sync_directory, [path for name in folders if os.path.isdir(path := os.path.join(home, name))])


def sync_above(home: str, levels: int) -> None:
    """For a home that is new, with `levels` of directories from it upwards."""
    for __ in range(levels):
        sync_directory(home := os.path.dirname(home))


def _sync_file(path: str) -> None:
    with opened(path, os.O_NOFOLLOW) as descriptor:
        os.fsync(descriptor)


def _each(sync: Callable[[str], None], paths: list[str]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(sync, paths))
