"""Which of the files in a record are still ours. Whatever deletes or replaces a file in a prefix asks here first."""

from __future__ import annotations

import os
import stat
from dataclasses import dataclass, field, replace

from .._probe.damage.file_status import MISSING, REPLACED, is_blank, stamp_of
from .._probe.damage.prefix_changes import inspect
from .._probe.machine import THIS_MACHINE
from .._probe.prefix_records import ENVIRONMENT, PrefixRecord, record_path
from .._system.disk import is_inside
from .._system.files import give_attributes, read_attributes

_OF_THE_FILES_USE = stat.S_IRUSR | stat.S_IXUSR | stat.S_ISUID | stat.S_ISGID


@dataclass
class Holdings:
    """The recorded files that are there, by their real paths below home. Only `ours` may be deleted."""

    ours: set[str] = field(default_factory=set)
    edited: set[str] = field(default_factory=set)  # the user's work
    damaged: set[str] = field(default_factory=set)  # or an edit that looks like damage
    unproven: set[str] = field(default_factory=set)  # touched since the install, and the record has no hash

    @property
    def changed(self) -> set[str]:
        return self.edited | self.damaged | self.unproven


def holdings(root: str, owner: str, record: PrefixRecord | None, originals: str | None = None) -> Holdings:
    """`originals` is a folder with the same release, which stands in for the hashes that a record lacks."""
    held = Holdings()
    if record is None:
        return held
    kinds = {change.name: change.kind for change in inspect(THIS_MACHINE, root, owner).changes}
    places = {name: place for name in record.files if kinds.get(name) != MISSING and (place := locate(root, name))}
    unproven = {name for name in places if not (name in kinds or name in record.digests)}
    if unproven:
        from .file_times import touched

        unproven = touched(root, owner, record, unproven)
    if unproven and originals:
        compared = _compare(root, owner, record, unproven, originals)
        unproven -= compared.keys()
        kinds.update({name: kind for name, kind in compared.items() if kind})
    for name, place in places.items():
        if name not in kinds:
            (held.unproven if name in unproven else held.ours).add(place)
        elif kinds[name] == REPLACED or (owner == ENVIRONMENT and not is_blank(f"{root}/{place}")):
            held.edited.add(place)
        else:
            held.damaged.add(place)
    held.ours -= held.changed
    return held


def is_as_recorded(root: str, name: str, record: PrefixRecord) -> bool:
    """By content alone, for a file of a switch that was never committed."""
    from .contents import digest_of

    path = f"{root}/{name}"
    return os.lstat(path).st_size == record.files.get(name) and record.digests.get(name) in (None, digest_of(path))


def locate(root: str, name: str) -> str | None:
    """A file's path with its directory's links resolved. None if it is not there, or lies outside the real `root`."""
    directory, base = os.path.split(os.path.normpath(os.path.join(root, name)))
    path = os.path.join(os.path.realpath(directory), base)
    is_file = os.path.islink(path) or os.path.isfile(path)
    return os.path.relpath(path, root) if is_file and is_inside(path, root) else None


def hand_down(path: str, staged: str) -> None:
    """The owner, mode, ACL and label that a site has set, unless they would leave the new file of no use."""
    old, new = (os.lstat(name).st_mode for name in (path, staged))
    if stat.S_ISREG(old) and stat.S_ISREG(new) and not (old ^ new) & _OF_THE_FILES_USE:
        give_attributes(staged, read_attributes(path))


def keeping_its_time(root: str, owner: str, record: PrefixRecord) -> PrefixRecord:
    """Before a record without hashes is written again: its time is all that tells a later edit."""
    if record.listed or record.digests or not record.files:
        return record
    return replace(record, listed=stamp_of(os.lstat(record_path(root, owner))))


def _compare(root: str, owner: str, record: PrefixRecord, names: set[str], originals: str) -> dict[str, str | None]:
    from .._probe.damage.file_damage import examine
    from .contents import builds_of, digests_of

    files = {name: f"{originals}/{name}" for name in names if locate(originals, name)}
    hashed = replace(record, digests=digests_of(files), builds=builds_of(files))
    found = examine(THIS_MACHINE, root, owner, hashed, list(files))
    return {**dict.fromkeys(files), **{change.name: change.kind for change in found.changes}}
