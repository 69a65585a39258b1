"""What times tell about the files of a record that has no hashes. All times are nanoseconds."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from .._probe.damage.file_damage import holds_other_release
from .._probe.damage.file_status import stamp_of
from .._probe.machine import THIS_MACHINE
from .._probe.prefix_records import ENVIRONMENT, TOOLKIT, PrefixRecord, as_record, read_json, record_path
from .._stored import CANNOT_READ

_LONGEST_SWITCH = 60 * 10**9  # from the writing of a record to its commit
_LONGEST_SWEEP = 600 * 10**9
_LONGEST_INSTALL = 6 * 3600 * 10**9
_FEWEST_SWEPT = 3


def touched(root: str, owner: str, record: PrefixRecord, names: Iterable[str]) -> set[str]:
    """Those of the names that someone may have written since the install."""
    statuses = {name: os.lstat(f"{root}/{name}") for name in names}
    started, (written, committed) = 0, _times(root, owner, record)
    if (swept := swept_at(root, owner, record)) and not holds_other_release(THIS_MACHINE, root, owner, record):
        committed = swept + _LONGEST_SWEEP
        if record.installed.method != "runfile":  # whose files keep NVIDIA's times
            started = written - _LONGEST_INSTALL
    return {
        name
        for name, found in statuses.items()
        if not started <= found.st_mtime_ns <= written or found.st_ctime_ns > committed
    }


def swept_at(root: str, owner: str, record: PrefixRecord) -> int | None:
    """When chmod -R, chown -R, a snapshot or a restore gave most files a new ctime, and left their mtime."""
    written, committed = _times(root, owner, record)
    if owner == ENVIRONMENT:  # its own files are too few to tell
        with suppress(*CANNOT_READ):
            if swept := swept_at(root, TOOLKIT, as_record(read_json(THIS_MACHINE, record_path(root, TOOLKIT)))):
                return swept
    moved, unmoved = [], 0
    for path in (f"{root}/{name}" for name in record.files):
        with suppress(OSError):
            found = os.lstat(path)
            if stat.S_ISREG(found.st_mode) and found.st_mtime_ns <= written:
                # The install's rename set both the file's ctime and its directory's mtime.
                if found.st_ctime_ns > min(committed, os.stat(os.path.dirname(path)).st_mtime_ns):
                    moved.append(found.st_ctime_ns)
                else:
                    unmoved += 1
    if len(moved) >= max(unmoved, _FEWEST_SWEPT):
        return sorted(moved)[len(moved) // 2]
    return committed if committed - written > _LONGEST_SWITCH else None


def _times(root: str, owner: str, record: PrefixRecord) -> tuple[int, int]:
    written, committed = map(int, (record.listed or stamp_of(os.lstat(record_path(root, owner)))).split())
    return written, committed
