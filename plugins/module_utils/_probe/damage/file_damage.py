"""Tells of a file that looks changed whether it is, and whether that is damage or the user's doing."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from ..._checksum import file_digest
from ..._version import agree, series
from ..cuda.cudnn_search import header_version
from ..cuda.toolkits import header_series
from ..elf import MAGIC, Elf, is_whole, read_elf
from ..machine import Machine
from ..prefix_records import CUDNN, PrefixRecord
from .file_status import DAMAGED, LINK, MISSING, REPLACED, UNREADABLE, Change, Inspection, is_library, stamp_of

_CHUNK = 1 << 20
_MOST_THREADS = 4
_VERSION_HEADER = re.compile(r"(^|/)cudnn_version(_v[0-9]+)?\.h$")


def examine(machine: Machine, home: str, owner: str, record: PrefixRecord, suspects: Sequence[str]) -> Inspection:
    files = _Files(machine, home, owner, record)
    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        kinds = dict(zip(suspects, pool.map(files.judge, suspects)))
    theirs = [name for name, kind in kinds.items() if kind == REPLACED and is_library(name)]
    is_other_cudnn = owner == CUDNN and any("/libcudnn.so" in name for name in theirs)
    if is_other_cudnn or (kinds.get("include/cuda.h") == REPLACED and files.has_other_release):
        # Whoever copies in another release may well delete the files of this one.
        kinds = {name: kind for name, kind in kinds.items() if kind != MISSING}
    stamps = {name: stamp for name, stamp in files.verified.items() if record.stamps.get(name) != stamp}
    return Inspection([Change(owner, name, kind) for name, kind in sorted(kinds.items()) if kind], stamps)


def holds_other_release(machine: Machine, home: str, owner: str, record: PrefixRecord) -> bool:
    return _Files(machine, home, owner, record).has_other_release


class _Files:
    def __init__(self, machine: Machine, home: str, owner: str, record: PrefixRecord) -> None:
        self.machine = machine
        self.home = home
        self.owner = owner
        self.record = record
        self.verified: dict[str, str] = {}

    def judge(self, name: str) -> str | None:
        """None for a file that is as we put it there, as far as the record tells."""
        path = f"{self.machine.root}{self.home}/{name}"
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                return self._link(name, status, os.readlink(path))
            if not stat.S_ISREG(status.st_mode):
                was_link = self.record.digests.get(name, "").startswith(LINK)
                return REPLACED if stat.S_ISDIR(status.st_mode) and was_link else DAMAGED
            return self._file(name, status, path)
        except (FileNotFoundError, NotADirectoryError):
            return MISSING
        except PermissionError:
            return UNREADABLE
        except OSError:
            return DAMAGED

    def _link(self, name: str, status: os.stat_result, target: str) -> str | None:
        if self.record.digests.get(name) == LINK + target:
            return self._same_content(name, status)
        path = f"{self.home}/{name}"
        leads_to = os.path.relpath(self.machine.resolve(path), self.machine.resolve(self.home))
        if name not in self.record.digests and status.st_size == self.record.files[name]:
            strays = self.owner == CUDNN and self.machine.exists(path) and leads_to not in self.record.files
            if not strays:
                return None
        if not self.machine.exists(path):
            return DAMAGED
        return DAMAGED if is_library(name) and not is_whole(self.machine, path) else REPLACED

    def _file(self, name: str, status: os.stat_result, path: str) -> str | None:
        digest, resized = self.record.digests.get(name), status.st_size != self.record.files[name]
        with open(path, "rb") as file:
            start = file.read(4096)
        elf = read_elf(self.machine, f"{self.home}/{name}") if start.startswith(MAGIC) else None
        if elf and self._is_other_build(name, elf, status.st_size):
            return REPLACED
        if digest and not resized and file_digest(path) == digest:
            return self._same_content(name, status)
        if not digest and not resized:
            return self._without_digest(name, start)
        if start.startswith(MAGIC):
            return REPLACED if self.has_other_release and elf and elf.length == status.st_size else DAMAGED
        if name.endswith(".a"):
            return REPLACED if self.has_other_release and start.startswith(b"!<arch>\n") else DAMAGED
        return REPLACED if self._is_sound_text(name, status.st_size) else DAMAGED

    def _same_content(self, name: str, status: os.stat_result) -> str | None:
        """Releases have files in common. One that was written with another release is a part of that."""
        stamp = self.record.stamps.get(name)
        if stamp and not stamp.startswith(f"{status.st_mtime_ns} ") and self.has_other_release:
            return REPLACED
        self.verified[name] = stamp_of(status)
        return None

    def _without_digest(self, name: str, start: bytes) -> str | None:
        """Of a file that has its old size, only plain damage shows."""
        # Elsewhere, and under a name without a version, it may be a linker script.
        must_be_elf = is_library(name) and (self.owner == CUDNN or re.fullmatch(r"lib(64)?/[^/]+\.so\.[0-9.]+", name))
        must_have_content = is_library(name) or name.endswith((".h", ".hpp", ".a")) or "/bin/" in f"/{name}"
        is_zeroed = must_have_content and start and not any(start)
        if (must_be_elf and not is_whole(self.machine, f"{self.home}/{name}")) or is_zeroed:
            return DAMAGED
        tells_release = name == "include/cuda.h" or _VERSION_HEADER.search(name)
        return REPLACED if tells_release and self.has_other_release else None

    def _is_other_build(self, name: str, elf: Elf, size: int) -> bool:
        build = self.record.builds.get(name)
        if elf.build and build and elf.build != build:
            return bool(elf.build.strip("0"))
        return elf.length == size != self.record.files[name]

    def _is_sound_text(self, name: str, size: int) -> bool:
        if is_library(name) or name in self.record.builds or size > _CHUNK << 4:
            return False
        text = self.machine.read_bytes(f"{self.home}/{name}")
        if not text.strip() or re.search(rb"[\0-\x08\x0e-\x1a]", text):
            return False
        if self.has_other_release:
            return True
        is_program = "/bin/" in f"/{name}" and "." not in os.path.basename(name)
        if is_program and not text.startswith(b"#!"):
            return False
        if _VERSION_HEADER.search(name) and not self._cudnn_versions():
            return False
        # What is much shorter than it was, or ends in the middle of a line, was cut off.
        before = self.record.files[name]
        return size >= before or (size > before // 2 and text.endswith(b"\n"))

    def _cudnn_versions(self) -> list[str]:
        headers = self.machine.glob(f"{glob.escape(self.home)}/include/cudnn*.h")
        wanted = (path for path in headers if _VERSION_HEADER.search(path) or path.endswith("/cudnn.h"))
        return [version for path in wanted if (version := header_version(self.machine.read(path)))]

    @cached_property
    def has_other_release(self) -> bool:
        """Whether the home's files name another release. Two builds can differ as little as damage does."""
        ours = self.record.installed.version
        if self.owner == CUDNN:
            named = self.machine.glob(f"{glob.escape(self.home)}/lib*/libcudnn.so.*.*.*")
            told = [*self._cudnn_versions(), *(path.rpartition(".so.")[2] for path in named)]
            return any(re.fullmatch(r"[0-9.]+", version) and not agree(version, ours) for version in told)
        return header_series(self.machine, self.home) not in (None, series(ours))
