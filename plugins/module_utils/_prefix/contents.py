"""What a record says about the content of its files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from .._checksum import file_digest
from .._probe.damage.file_status import LINK
from .._probe.elf import build_id

_MOST_THREADS = 4


def digest_of(path: str) -> str:
    return LINK + os.readlink(path) if os.path.islink(path) else file_digest(path)


def digests_of(files: Mapping[str, str]) -> dict[str, str]:
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        return dict(zip(files, pool.map(digest_of, files.values())))


def builds_of(files: Mapping[str, str]) -> dict[str, str]:
    def build(path: str) -> str | None:
        with open(path, "rb") as file:
            return build_id(file.read(4096))

    return {name: found for name, path in files.items() if not os.path.islink(path) and (found := build(path))}
