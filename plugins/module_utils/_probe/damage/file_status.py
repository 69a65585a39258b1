"""The kinds of change to a file in a prefix, and the quick look that tells whether to examine it.

Only a file that looks changed is hashed: its size, mtime or ctime differs from the record, or a library does not start
as one. No program can set a ctime back, and unlike inode and device numbers it is the same on every NFS client.
"""

from __future__ import annotations

import os
import stat
from dataclasses import dataclass, field

from ..machine import Machine

MISSING = "missing"
DAMAGED = "damaged"
REPLACED = "replaced"  # by a sound file of another release, or by an edit: it is the user's
UNREADABLE = "unreadable"  # the record itself, or a file that this user may not read

LINK = "link:"  # in place of a digest, before the link's target


@dataclass(frozen=True)
class Change:
    owner: str  # toolkit or cudnn
    name: str  # the path below home
    kind: str


@dataclass
class Inspection:
    changes: list[Change] = field(default_factory=list)
    stamps: dict[str, str] = field(default_factory=dict)  # of files that had to be hashed, and are unchanged

    def named(self, *kinds: str) -> list[str]:
        return [change.name for change in self.changes if change.kind in kinds]


def status_of(machine: Machine, path: str) -> os.stat_result | None:
    try:
        return os.lstat(machine.root + path)
    except (OSError, ValueError):
        return None


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns} {status.st_ctime_ns}"


def is_library(name: str) -> bool:
    return name.endswith(".so") or (".so." in name and name[-1].isdecimal())


def looks_changed(machine: Machine, path: str, size: int | None, stamp: str | None, listed_at: int) -> bool:
    """Without a stamp, all that is known is that the file was in place when its list was written."""
    status = status_of(machine, path)
    if status is None or size not in (None, status.st_size):
        return True
    if stamp != stamp_of(status) if stamp else status.st_ctime_ns >= listed_at:
        return True
    # A crash can leave a file full of zeros, with its size and times as they were.
    return is_library(path) and stat.S_ISREG(status.st_mode) and machine.read_bytes(path, 4) != b"\x7fELF"


def is_blank(path: str) -> bool:
    """Whether it is what a crash leaves, and so nobody's work: nothing but zeros, or an empty library."""
    if os.path.islink(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            if chunk.count(0) < len(chunk):
                return False
        return file.tell() > 0 or is_library(path)
