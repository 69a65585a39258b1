"""Imports the payload's files from a cache of compiled code, since compiling takes most of a short run's time.

This file is read before the check of Python's version, so it also has to work on 3.7.
"""

from __future__ import annotations

import atexit
import dataclasses
import gc
import io
import marshal
import os
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType
from typing import Any, cast
from zipfile import ZipFile, ZipInfo

PATH = "/run/gpufleet-code.cache"  # a reboot clears it

# By a file's name: the checksum of its source, and its marshalled code. Generated source is its own name.
_stored: dict[str, tuple[str, bytes]] = {}
_compiled: dict[str, tuple[str, bytes]] = {}


def start() -> None:
    """From now on, the payload that holds this file is imported through the cache."""
    archive = getattr(globals()["__loader__"], "archive", None)
    if not archive:  # a developer has unpacked the payload
        return
    _stored.update(_read())
    sys.meta_path.insert(0, _PayloadFinder(archive))
    vars(dataclasses)["exec"] = _exec  # it compiles up to six methods for each class
    # The process lives for a moment, so searching what it has imported for garbage is in vain.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def new_content() -> bytes | None:
    """What to write to PATH, or None if this run has compiled nothing."""
    if not _compiled:
        return None
    body = marshal.dumps({**_stored, **_compiled})
    return _header(body) + body


def _header(body: bytes) -> bytes:
    """It differs for a damaged file, and for one that another Python wrote."""
    return f"{sys.version!r} {sys.flags.optimize} {len(body)} {zlib.crc32(body)}\n".encode()


def _read() -> dict[str, tuple[str, bytes]]:
    """Empty unless the file is whole and no other user can change it. A link has the mode 777, so it fails too."""
    with suppress(OSError):
        places = (os.lstat(os.path.dirname(PATH)), os.lstat(PATH))
        if all(place.st_uid in (0, os.geteuid()) and not place.st_mode & 0o022 for place in places):
            with open(PATH, "rb") as file:
                header, body = file.readline(), file.read()
            if header == _header(body):
                return dict(marshal.loads(body))
    return {}


def _code(name: str, checksum: str, compile_it: Callable[[], CodeType]) -> CodeType:
    if name in _stored and _stored[name][0] == checksum:
        return cast(CodeType, marshal.loads(_stored[name][1]))
    code = compile_it()
    _compiled[name] = (checksum, marshal.dumps(code))
    return code


def _exec(source: str, *namespaces: Any) -> None:
    exec(_code(source, "", lambda: compile(source, "<string>", "exec", dont_inherit=True)), *namespaces)


class _PayloadFinder:
    def __init__(self, archive: str) -> None:
        self.archive = archive
        with open(archive, "rb") as file:
            self.payload = ZipFile(io.BytesIO(file.read()))
        self._members = set(self.payload.namelist())

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        for member in (f"{stem}/__init__.py", f"{stem}.py"):
            if member in self._members:
                file = f"{self.archive}/{member}"
                return spec_from_file_location(name, file, loader=_MemberLoader(name, file, self))
        return None


class _MemberLoader(SourceFileLoader):
    def __init__(self, name: str, file: str, finder: _PayloadFinder) -> None:
        super().__init__(name, file)
        self._finder = finder

    def _member(self, path: str) -> ZipInfo:
        return self._finder.payload.getinfo(path[len(self._finder.archive) + 1 :])

    def get_data(self, path: str) -> bytes:
        return self._finder.payload.read(self._member(path))

    def get_code(self, fullname: str) -> CodeType:
        member = self._member(self.path)
        # Tracebacks get the path inside the payload, since the payload itself has another name in each run.
        name, checksum = member.filename, f"{member.file_size} {member.CRC}"
        return _code(name, checksum, lambda: compile(self.get_data(self.path), name, "exec", dont_inherit=True))
