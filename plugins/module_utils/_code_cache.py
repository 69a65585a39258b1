"""Imports the payload's files from a cache of compiled code, since compiling takes most of a short run's time.

This file is read before the check of Python's version, so it also has to work on 3.7.
"""

from __future__ import annotations

import gc
import hashlib
import io
import marshal
import os
import sys
import zipfile
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType
from typing import cast

PATH = "/run/gpufleet-code.cache"  # a reboot clears it

# By the path in the payload: the checksum and size of the source, and its marshalled code.
_stored: dict[str, tuple[int, int, bytes]] = {}
_compiled: dict[str, tuple[int, int, bytes]] = {}


def start() -> None:
    """From now on, the payload that holds this file is imported through the cache."""
    archive = getattr(globals()["__loader__"], "archive", None)
    if archive:  # there is none when a developer runs an unpacked payload
        _stored.update(_read())
        sys.meta_path.insert(0, _PayloadFinder(archive))
        gc.set_threshold(50_000)


def new_content() -> bytes | None:
    """What to write to PATH, or None if this run has compiled nothing."""
    if not _compiled:
        return None
    body = marshal.dumps({**_stored, **_compiled})
    return _digest(body) + body


def _digest(body: bytes) -> bytes:
    """It differs for a damaged file, and for one that another Python wrote."""
    return hashlib.sha256(f"{sys.version} {sys.flags.optimize}".encode() + body).digest()


def _read() -> dict[str, tuple[int, int, bytes]]:
    """Empty unless the file is whole and no other user can change it. A link has the mode 777, so it fails too."""
    with suppress(OSError):
        places = (os.lstat(os.path.dirname(PATH)), os.lstat(PATH))
        if all(place.st_uid in (0, os.geteuid()) and not place.st_mode & 0o022 for place in places):
            with open(PATH, "rb") as file:
                digest, body = file.read(32), file.read()
            if digest == _digest(body):
                return dict(marshal.loads(body))
    return {}


class _PayloadFinder:
    def __init__(self, archive: str) -> None:
        self._archive = archive
        with open(archive, "rb") as file:
            self._payload = zipfile.ZipFile(io.BytesIO(file.read()))
        self._members = {member.filename: member for member in self._payload.infolist()}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        member = self._members.get(f"{stem}/__init__.py") or self._members.get(f"{stem}.py")
        if not member:
            return None
        file = f"{self._archive}/{member.filename}"
        return spec_from_file_location(name, file, loader=_MemberLoader(name, file, self._payload, member))


class _MemberLoader(SourceFileLoader):
    def __init__(self, name: str, file: str, payload: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        super().__init__(name, file)
        self._payload, self._member = payload, member

    def get_data(self, path: str) -> bytes:
        return self._payload.read(self._member)

    def get_code(self, fullname: str) -> CodeType:
        member = self._member
        stored = _stored.get(member.filename)
        if stored and stored[:2] == (member.CRC, member.file_size):
            return cast(CodeType, marshal.loads(stored[2]))
        # Tracebacks get the path inside the payload, since the payload itself has another name in each run.
        code = compile(self.get_data(self.path), member.filename, "exec", dont_inherit=True)
        _compiled[member.filename] = (member.CRC, member.file_size, marshal.dumps(code))
        return code
