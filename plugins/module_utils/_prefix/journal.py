"""A switch as a list of renames, written down first so that any later run can undo it.

The old record moves out first and the new one moves in last. That last rename is the commit: before it the switch
is undone, after it only tidied. So a record never describes a prefix that is half switched.
Each stage is on the disk before the next begins, so the same holds after a power cut.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from .._probe.damage.file_status import stamp_of
from .._probe.prefix_records import DIRECTORY, PrefixRecord, as_record, relative_paths
from .._stored import DAMAGE
from .._system.disk import make_directories, remove_empty
from . import set_aside
from .file_list import damaged, read_stored, store, write_record
from .tree_owner import require_steady

WORK = f"{DIRECTORY}/work"
_SPENT = f"{DIRECTORY}/spent"
_JOURNAL = f"{WORK}/journal.json"
_RECORD = f"{WORK}/record.json"
_CLEARED = f"{WORK}/cleared"  # while it exists, whatever lies at an arriving path is the new version's
_COARSEST_CLOCK = 2.0  # seconds


@dataclass
class Moves:
    """Paths below home."""

    leaving: list[str] = field(default_factory=list)
    arriving: dict[str, str] = field(default_factory=dict)  # the staged file for each
    directories: list[str] = field(default_factory=list)  # to make, parents first
    stale: list[str] = field(default_factory=list)  # directories to remove afterwards, if they are empty
    aside: dict[str, str] = field(default_factory=dict)  # where those of `leaving` go that are not to be deleted


def carry_out(home: str, moves: Moves, record: PrefixRecord, record_name: str) -> None:
    """`settle` must follow, whether this succeeds or not."""
    from .._system.syncing import sync_above, sync_files, sync_names

    sync_files(moves.arriving.values())
    sync_above(home, record.levels)
    leaving = [record_name, *moves.leaving] if os.path.exists(f"{home}/{record_name}") else moves.leaving
    write_record(f"{home}/{_RECORD}", record)
    sync_names(home, [_RECORD])  # a journal without it reads as committed
    lists = {"arriving": list(moves.arriving), "directories": moves.directories, "stale": moves.stale}
    store(f"{home}/{_JOURNAL}", {"leaving": leaving, **lists, "aside": moves.aside})
    sync_names(home, [_JOURNAL])
    for number, name in enumerate(leaving):
        os.rename(f"{home}/{name}", f"{home}/{WORK}/{number}")
    sync_names(home, [*leaving, _JOURNAL])
    os.mkdir(f"{home}/{_CLEARED}")
    sync_names(home, [_CLEARED])
    for name in moves.directories:
        make_directories(f"{home}/{name}")
    for name, staged in moves.arriving.items():
        os.rename(staged, f"{home}/{name}")
    sync_names(home, [*moves.arriving, *moves.directories])
    # Only now, since a rename changes a file's ctime.
    stamps = _stamps(home, moves.arriving, f"{home}/{_CLEARED}")
    write_record(f"{home}/{_RECORD}", replace(record, stamps=stamps))
    os.rename(f"{home}/{_RECORD}", f"{home}/{record_name}")
    try:
        sync_names(home, [_RECORD])
    except OSError:
        os.rename(f"{home}/{record_name}", f"{home}/{_RECORD}")
        raise


def _stamps(home: str, names: Iterable[str], clock: str) -> dict[str, str]:
    """Returns once the file system's time has moved on, so that any later write shows. It touches the file `clock`."""
    statuses = {name: os.lstat(f"{home}/{name}") for name in names}
    newest = max((status.st_ctime_ns for status in statuses.values()), default=0)
    deadline = time.monotonic() + _COARSEST_CLOCK
    while os.stat(clock).st_ctime_ns <= newest and time.monotonic() < deadline:
        time.sleep(0.002)
        os.utime(clock)
    return {name: stamp_of(status) for name, status in statuses.items()}


def settle(home: str) -> bool:
    """Undoes or tidies a switch, and says whether there was one. It can be interrupted and repeated."""
    from .._system.syncing import sync_names

    path = f"{home}/{_JOURNAL}"
    try:
        stored = read_stored(path)
        if stored is None:
            return False
        leaving, arriving, directories, stale = (
            relative_paths(stored[key]) for key in ("leaving", "arriving", "directories", "stale")
        )
        aside = stored.get("aside", {})
        kept = dict(zip(map(leaving.index, aside), relative_paths(list(aside.values()))))
        uncommitted = read_stored(f"{home}/{_RECORD}")
        record = None if uncommitted is None else as_record(uncommitted)
    except DAMAGE:
        raise damaged(path) from None
    require_steady(home, [*leaving, *arriving, *directories, *stale, *kept.values()])
    if record:
        _undo(home, leaving, arriving, directories, record)
        os.unlink(path)
        sync_names(home, [_JOURNAL])  # before the record beside it goes
        return True
    with suppress(OSError):  # only a run that was killed right after its commit has not done so
        sync_names(home, [_RECORD])
    for number, place in kept.items():
        if os.path.lexists(f"{home}/{WORK}/{number}"):
            set_aside.move(home, f"{WORK}/{number}", place)
    sync_names(home, kept.values())
    prune(home, stale)
    os.unlink(path)
    return True


def discard_work(home: str) -> None:
    """Only after `settle`: until then it holds the old version."""
    # On NFS a library that is still in use cannot go yet, so what stays is moved out of the next switch's way.
    shutil.rmtree(f"{home}/{WORK}", ignore_errors=True)
    if os.path.lexists(f"{home}/{WORK}"):
        make_directories(f"{home}/{_SPENT}")
        os.rename(f"{home}/{WORK}", f"{home}/{_SPENT}/{os.urandom(8).hex()}")
    shutil.rmtree(f"{home}/{_SPENT}", ignore_errors=True)


def prune(home: str, directories: list[str]) -> None:
    for name in sorted(directories, reverse=True):
        if os.path.realpath(f"{home}/{name}") == f"{home}/{name}":
            remove_empty(f"{home}/{name}")


def _undo(home: str, leaving: list[str], arriving: list[str], directories: list[str], record: PrefixRecord) -> None:
    """Days may have passed since a kill, so what lies in the way need not be ours."""
    from .._system.syncing import sync_names
    from .ownership import is_as_recorded, locate

    place, moved = set_aside.new_folder(home), []

    def make_room(name: str) -> None:
        moved.append(f"{place}/{name}")
        set_aside.move(home, name, moved[-1])

    if os.path.exists(f"{home}/{_CLEARED}"):
        for name in (name for name in arriving if locate(home, name) == name):
            if is_as_recorded(home, name, record):
                os.unlink(f"{home}/{name}")
            else:
                make_room(name)
        prune(home, directories)
        sync_names(home, [*arriving, *moved])
        os.rmdir(f"{home}/{_CLEARED}")
        sync_names(home, [_CLEARED])
    for number, name in reversed(list(enumerate(leaving))):
        if os.path.lexists(f"{home}/{WORK}/{number}"):
            if os.path.lexists(f"{home}/{name}"):
                make_room(name)
            set_aside.move(home, f"{WORK}/{number}", name)
    sync_names(home, [*leaving, *moved, _JOURNAL])
