"""Reads a tar, a zip or a folder as one sequence of members."""

from __future__ import annotations

import os
import queue
import stat
import tarfile
import threading
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import IO, Any, cast

from .._errors import Refusal
from .._system.disk import is_inside

FILE, DIRECTORY, SYMLINK, HARD_LINK, SPECIAL = "file", "directory", "symlink", "hard link", "special"
_CHUNK = 1 << 19
_MAX_HEADER = 1 << 20
_MAX_PADDING = 1 << 26
_ZIP_MODULES = {0: "zlib", zipfile.ZIP_DEFLATED: "zlib", zipfile.ZIP_BZIP2: "bz2", zipfile.ZIP_LZMA: "lzma"}
_ZIP_END = 22 + 0xFFFF  # the last record, with the longest comment
_UNZIP = "Unpack it with `unzip` or `7z x`, and pack it again with `tar -czf`. If that fails, download it again."


@dataclass(frozen=True)
class Member:
    name: str
    kind: str
    mode: int
    size: int
    link: str
    chunks: Callable[[], Iterator[bytes | memoryview]]  # usable until the next member is taken


Members = Generator[Member, None, None]


def _chunks(opener: Callable[[], IO[bytes] | None]) -> Iterator[bytes]:
    with cast("IO[bytes]", opener()) as file:
        while chunk := file.read(_CHUNK):
            yield chunk


def _plain(path: str) -> Iterator[bytes]:
    return _chunks(lambda: open(path, "rb"))


def _decompressor(name: str, path: str) -> ModuleType:
    """A Python built by hand often lacks one, and other formats must still work there."""
    try:
        return __import__(name)
    except ImportError:
        raise Refusal(f"This Python has no {name} module to read {path}.", "Use the distribution's Python.") from None


def decompressed(path: str, start: int = 0) -> Generator[bytes, None, None]:
    """Plain, or compressed with gzip or xz. In a runfile, `start` is where the script ends."""
    with open(path, "rb") as file:
        name = {b"\x1f\x8b": "gzip", b"\xfd7": "lzma"}.get(os.pread(file.fileno(), 2, start))
        file.seek(start)
        yield from _chunks(lambda: _decompressor(name, path).open(file) if name else file)


class _ReadAhead:
    """A forward-only file that a thread fills, so that decompressing overlaps with writing, as it does for tar."""

    def __init__(self, source: Generator[bytes, None, None]) -> None:
        self.last_read = b""
        self._queue: queue.Queue[bytes | Exception] = queue.Queue(4)
        self._buffer = memoryview(b"")
        self._position = 0
        self._ended = self._closed = False
        self._thread = threading.Thread(target=self._fill, args=(source,), daemon=True)
        self._thread.start()

    def _fill(self, source: Generator[bytes, None, None]) -> None:
        try:
            with closing(source):
                for chunk in source:
                    if self._closed:
                        return
                    self._queue.put(chunk)
            self._queue.put(b"")
        except Exception as error:  # raised again in the reading thread
            self._queue.put(error)

    def take(self, size: int) -> Iterator[memoryview]:
        while size > 0 and not self._ended:
            if not self._buffer:
                item = self._queue.get()
                if isinstance(item, Exception):
                    self._ended = True
                    raise item
                self._buffer, self._ended = memoryview(item), not item
            piece, self._buffer = self._buffer[:size], self._buffer[size:]
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_HEADER:
            raise tarfile.ReadError("a header is too long")
        self.last_read = b"".join(self.take(size))
        return self.last_read

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a header points backwards")
        for __ in self.take(position - self._position):
            pass

    def close(self) -> None:
        self._closed = True
        with suppress(queue.Empty):
            while True:
                self._queue.get_nowait()
        self._thread.join()


def tar_members(source: Generator[bytes, None, None]) -> Members:
    kinds = {tarfile.DIRTYPE: DIRECTORY, tarfile.SYMTYPE: SYMLINK, tarfile.LNKTYPE: HARD_LINK}
    with closing(_ReadAhead(source)) as stream:
        archive: Any = tarfile.TarFile(fileobj=cast("IO[bytes]", stream))
        while entry := archive.next():
            archive.members.clear()  # it would keep every header in memory
            kind = FILE if entry.isreg() else kinds.get(entry.type, SPECIAL)
            sparse, whole = partial(_chunks, partial(archive.extractfile, entry)), partial(stream.take, entry.size)
            yield Member(entry.name, kind, entry.mode, entry.size, entry.linkname, sparse if entry.sparse else whole)
        # tarfile takes a missing or damaged header for the end.
        if stream.last_read != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("no end-of-archive mark")
        stream.seek(stream.tell() + _MAX_PADDING)  # the compressor's own checksum comes last


def _kind(mode: int) -> str:
    return {stat.S_IFREG: FILE, 0: FILE, stat.S_IFDIR: DIRECTORY, stat.S_IFLNK: SYMLINK}.get(stat.S_IFMT(mode), SPECIAL)


def _require_readable(path: str, entries: list[zipfile.ZipInfo]) -> None:
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - _ZIP_END, 0))
        count = int.from_bytes(file.read().rpartition(b"PK\5\6")[2][6:8], "little")
    # zipfile passes over the entries that a damaged length hides. 0xFFFF stands for any count in a large zip.
    if count not in (len(entries) & 0xFFFF, 0xFFFF):
        raise zipfile.BadZipFile(f"it lists {len(entries)} of its {count} members")
    if any(entry.flag_bits & 1 for entry in entries):
        raise Refusal(f"{path} is encrypted with a password.", _UNZIP)
    for method in {entry.compress_type for entry in entries}:
        if method not in _ZIP_MODULES:
            raise Refusal(f"{path} has the compression method {method}, which is not supported.", _UNZIP)
        _decompressor(_ZIP_MODULES[method], path)


def zip_members(path: str) -> Members:
    with zipfile.ZipFile(path) as archive:
        _require_readable(path, archive.infolist())
        for entry in archive.infolist():
            archive.open(entry).close()  # compares its two names, or one with a damaged name would just be left out
            mode = entry.external_attr >> 16
            kind = DIRECTORY if entry.filename.endswith("/") else _kind(mode)
            if kind == DIRECTORY and entry.file_size:
                raise zipfile.BadZipFile(f"the directory {entry.filename!r} has content")
            link = ""
            if kind == SYMLINK:
                with archive.open(entry) as file:
                    link = os.fsdecode(file.read(4096))
            chunks = partial(_chunks, partial(archive.open, entry))
            yield Member(entry.filename, kind, mode, entry.file_size, link, chunks)


def folder_members(root: str, skip: str) -> Members:
    """`root` is a real path. `skip` is the destination, which may lie inside it."""
    pending = [root]
    while pending:
        directory = pending.pop()
        for name in sorted(os.listdir(directory)):
            path = os.path.join(directory, name)
            if path == skip:
                continue
            status = os.lstat(path)
            kind = _kind(status.st_mode)
            link = os.readlink(path) if kind == SYMLINK else ""
            if os.path.isabs(link) and is_inside(os.path.realpath(link), root):
                link = os.path.relpath(os.path.realpath(link), directory)
            if kind == DIRECTORY:
                pending.append(path)
            size = status.st_size if kind == FILE else 0
            yield Member(os.path.relpath(path, root), kind, status.st_mode, size, link, partial(_plain, path))
