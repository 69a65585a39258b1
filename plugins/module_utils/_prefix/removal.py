"""Takes one owner's files out of a prefix, leaves all others, and brings back those that it displaced."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace

from .._probe.damage.file_status import is_blank, is_library
from .._probe.prefix_records import CUDNN, ENVIRONMENT, TOOLKIT, PrefixRecord, record_path
from .._system.disk import is_inside
from .._system.syncing import sync_names
from . import set_aside
from .file_list import read_record, write_record
from .journal import prune
from .ownership import holdings, keeping_its_time, locate


@dataclass(frozen=True)
class Removal:
    going: set[str]
    staying: list[str]
    returning: dict[str, str]  # where each lies now


def plan_removal(root: str, owner: str, record: PrefixRecord) -> Removal:
    held = holdings(root, owner, record)
    blank = {name for name in held.damaged if is_blank(f"{root}/{name}")}
    staying = held.changed - blank
    # A library of the user's keeps the links by which programs find it.
    libraries = {f"{root}/{name}" for name in staying if is_library(name)}
    going = {name for name in held.ours | blank if not (libraries and _leads_to(f"{root}/{name}", libraries))}
    returning = {
        name: place
        for name, place in record.displaced.items()
        if (_is_folder(root, place) or (locate(root, place) == place and not libraries))  # two releases must not mix
        and (_is_free(root, name) or locate(root, name) in going)
    }
    return Removal(going, sorted(staying), returning)


def carry_out(root: str, owner: str, record: PrefixRecord, removal: Removal) -> None:
    """The record goes last, so that the next run finishes an interrupted removal."""
    other = CUDNN if owner == TOOLKIT else TOOLKIT
    heir = None if owner == ENVIRONMENT else read_record(root, other)
    for name in removal.going:
        with suppress(FileNotFoundError):
            os.unlink(f"{root}/{name}")
    sync_names(root, removal.going)
    if removal.returning:  # from here on, a file of one of our names is the user's
        write_record(record_path(root, owner), replace(record, files={}, displaced=removal.returning))
    for name, place in removal.returning.items():
        set_aside.move(root, place, name)
    for place in record.displaced.values():
        set_aside.tidy(root, place)
    prune(root, record.directories)
    if heir:
        # Directories that the other's files keep alive go when those do.
        kept = [name for name in record.directories if os.path.isdir(f"{root}/{name}")]
        directories = sorted({*heir.directories, *kept})
        inherited = replace(heir, directories=directories, levels=max(heir.levels, record.levels))
        if inherited != heir:
            write_record(record_path(root, other), keeping_its_time(root, other, inherited))
    os.unlink(record_path(root, owner))


def _is_folder(root: str, name: str) -> bool:
    return os.path.realpath(f"{root}/{name}") == f"{root}/{name}" and os.path.isdir(f"{root}/{name}")


def _is_free(root: str, name: str) -> bool:
    folder = os.path.realpath(os.path.dirname(f"{root}/{name}"))
    return is_inside(folder, root) and not os.path.isfile(folder) and not os.path.lexists(f"{root}/{name}")


def _leads_to(path: str, targets: set[str]) -> bool:
    for __ in range(8):
        if path in targets or not os.path.islink(path):
            break
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
    return path in targets
