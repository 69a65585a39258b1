"""Which file the dynamic loader takes for a library."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence

from ..machine import Machine

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER_SIZE = 48
_ENTRY = struct.Struct("=iII12x")  # flags, and the offsets of soname and path
_64_BIT = (0x0300, 0x0500, 0x0A00)  # x86-64, POWER, Arm
_BUILT_IN = ("/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib")


class Loader:
    def __init__(self, machine: Machine, library_path: Sequence[str]) -> None:
        self._machine = machine
        self._library_path = list(library_path)
        self._cached = parse_cache(machine.read_bytes("/etc/ld.so.cache"), b"libcud")
        self._built_in = [path for pattern in _BUILT_IN for path in machine.glob(pattern) if "i386" not in path]

    def directories(self) -> list[str]:
        return [*self._library_path, *map(os.path.dirname, self._cached), *self._built_in]

    def find(self, soname: str) -> str | None:
        """The file that the loader takes for this name, with links resolved."""
        candidates = (
            *(f"{directory}/{soname}" for directory in self._library_path),
            *(path for path in self._cached if os.path.basename(path) == soname),
            *(f"{directory}/{soname}" for directory in self._built_in),
        )
        return next((self._machine.resolve(path) for path in candidates if self._machine.exists(path)), None)


def parse_cache(cache: bytes, prefix: bytes) -> list[str]:
    """The paths of the 64-bit libraries whose names begin so, in the loader's order."""
    start = cache.find(_MAGIC)  # older systems put a table of the previous format first
    if start < 0 or len(cache) < start + _HEADER_SIZE:
        return []
    cache = cache[start:]
    count = min(struct.unpack_from("=I", cache, len(_MAGIC))[0], (len(cache) - _HEADER_SIZE) // _ENTRY.size)
    return [
        cache[path : max(path, cache.find(b"\0", path))].decode("utf-8", "replace")
        for flags, name, path in _ENTRY.iter_unpack(cache[_HEADER_SIZE : _HEADER_SIZE + count * _ENTRY.size])
        if flags & 0xFF00 in _64_BIT and cache.startswith(prefix, name)
    ]
