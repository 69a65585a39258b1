"""The files of one owner in a prefix: staged, switched in as a whole, checked and removed."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from .._download.context import NO_SOURCE, RunContext, Source
from .._errors import Refusal
from .._probe.damage.file_status import DAMAGED, MISSING, UNREADABLE, Inspection, is_library, stamp_of
from .._probe.damage.prefix_changes import inspect
from .._probe.machine import THIS_MACHINE
from .._probe.prefix_records import DIRECTORY, ENVIRONMENT, SET_ASIDE, TITLES, Installed, PrefixRecord, record_path
from .._system.accounts import as_account, as_reader, require_trusted
from .._system.disk import Lock, explained, is_inside, make_directories, require_room
from .._text import some
from . import journal
from .file_list import read_record, read_stored, store
from .journal import WORK, Moves
from .ownership import hand_down, holdings, locate
from .set_aside import new_folder
from .tree_owner import require_room_in, require_steady, worker_in, working_in

# Its length is the number of directories that were made from home upwards, in case the run is killed.
_LEVELS = f"{WORK}/levels"


def interrupted(home: str) -> bool:
    """Whether a run is at work there or was killed. Entering `staging` waits for it, or cleans up after it."""
    return os.path.lexists(f"{home}/{WORK}")


@contextmanager
def staging(context: RunContext, home: str, needed_bytes: int) -> Iterator[str]:
    """All that happens inside, happens as the owner of the tree."""
    given, home = home, os.path.realpath(home)
    with explained(f"install into {home}"), working_in(context, given), _locked(context, home) as lock:
        require_room(home, needed_bytes)
        try:
            make_directories(f"{home}/{WORK}/staged")
            with open(f"{home}/{_LEVELS}", "wb") as file:
                file.truncate(max(lock.levels - 1, 0))
            yield f"{home}/{WORK}/staged"
        finally:
            journal.settle(home)
            journal.discard_work(home)


def switch(
    context: RunContext,
    staged: str,
    home: str,
    owner: str,
    installed: Installed,
    replace: Collection[str] = (),
    source: Source = NO_SOURCE,
) -> None:
    """Files that have changed are set aside, but in a repair the user's edits stay. `replace` leaves until we do."""
    from .contents import builds_of, digests_of

    root = os.path.realpath(home)
    with explained(f"install into {home}"):
        old = read_record(root, owner)
        given_up = {name for path in replace if (name := locate(root, path))}
        is_repair = old is not None and (old.installed.version == installed.version or owner == ENVIRONMENT)
        held = holdings(root, owner, old, staged if is_repair and not given_up else None)
        if given_up:
            given_up = (given_up | held.unproven) - held.ours
        theirs = (held.edited | held.unproven) - given_up if is_repair else set()
        layout = _Layout(root, owner, (held.ours | held.changed | given_up) - theirs, theirs)
        layout.add(staged, "")
        moves, files = layout.moves, {**layout.moves.arriving, **layout.passed_over}
        require_steady(root, [*moves.leaving, *moves.arriving])
        for name in (held.ours | held.damaged).intersection(moves.arriving):
            hand_down(f"{root}/{name}", moves.arriving[name])
        place = new_folder(root)
        moves.aside = {name: f"{place}/{name}" for name in sorted(layout.leaving - held.ours)}
        made_before = old.directories if old else []
        folders = layout.bare.difference(made_before)  # a site's own, where a file or link of ours has to be
        moves.aside.update({name: f"{place}/{name}" for name in sorted(folders)})
        displaced = {name: moves.aside[name] for name in sorted(given_up | folders)}
        if old and not any(map(is_library, displaced)):  # or else a later release has taken the earlier one's place
            displaced.update(old.displaced)
        moves.stale = [name for name in made_before if name not in layout.needed]
        record = PrefixRecord(
            installed,
            {name: os.lstat(path).st_size for name, path in files.items()},
            sorted({*made_before, *moves.directories}),
            max(old.levels if old else 0, new_levels(root)),
            digests_of(files),
            builds_of(files),
            fingerprint=source.fingerprint,
            origin=source.path,
            displaced=displaced,
            installed_by=old.installed_by if old and is_repair else context.signature(home),
        )
        try:
            journal.carry_out(root, moves, record, os.path.relpath(record_path(root, owner), root))
        finally:
            journal.settle(root)
    context.inspections.pop((root, owner), None)
    context.changes.append(describe(home, owner, old.installed if old else None, installed))
    if given_up:
        moved = some(sorted(given_up))
        context.warnings.append(f"Moved to {home}/{place}, until this {TITLES[owner]} is removed: {moved}.")
    if names := [name for name in moves.aside if name not in given_up | folders]:
        report_set_aside(context, home, names, place)


def require_free(home: str, owner: str, folders: Sequence[str], links: Mapping[str, str | None]) -> None:
    """What a first `switch` would refuse of the names that every release has, before anything is fetched.

    In `links`, None stands for a plain file.
    """
    layout = _Layout(os.path.realpath(home), owner, set(), set())
    with explained(f"read {home}"), as_reader(home):
        for name in folders:
            layout.directory(name)
        for name, target in links.items():
            layout.file(name, name, target)


def require_fit(home: str, owner: str, staged: str) -> bool:
    """What `switch` would refuse of the names in `staged`. False if the prefix's owner cannot read those."""
    root = os.path.realpath(home)
    with explained(f"read {home}"), as_reader(home):
        if not os.path.isdir(f"{staged}/."):
            return False
        _Layout(root, owner, _recorded_names(root, owner), set()).add(staged, "")
    return True


def unrecorded(home: str) -> list[str]:
    """The files and links in a prefix that are in no record. Half-way through a switch, that cannot be told."""
    root, found = os.path.realpath(home), set[str]()
    with explained(f"read {home}"), as_reader(home):
        for folder, folders, names in () if interrupted(root) else os.walk(root):
            folders[:] = [name for name in folders if f"{folder}/{name}" != f"{root}/{DIRECTORY}"]
            links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
            found.update(os.path.relpath(f"{folder}/{name}", root) for name in (*names, *links))
        for owner in TITLES if found else ():
            with suppress(Refusal):  # another owner's damaged record does not stop this one
                found -= _recorded_names(root, owner)
    return sorted(found)


def _recorded_names(root: str, owner: str) -> set[str]:
    record = read_record(root, owner)
    return {place for name in (record.files if record else ()) if (place := locate(root, name))}


def new_levels(home: str) -> int:
    """Inside `staging`: how many directories from home upwards were made for it."""
    return THIS_MACHINE.size(f"{home}/{_LEVELS}")


def report_set_aside(context: RunContext, home: str, names: Sequence[str], place: str) -> None:
    context.warnings.append(
        f"Changed since the install, and now set aside in {home}/{place}: {some(names)}."
        " Delete that directory when you no longer need it."
    )


def predict_set_aside(context: RunContext, home: str, owner: str) -> None:
    if names := inspected(context, home, owner).named(DAMAGED):
        context.warnings.append(f"Damaged in {home}, and to be set aside in {SET_ASIDE} there: {some(names)}.")


def describe(home: str, owner: str, old: Installed | None, new: Installed) -> str:
    """The line that `switch` reports, for a dry run to report the same."""
    title = f"{TITLES[owner]} {new.version}".strip()
    if old == new:
        return f"repair {title} in {home}"
    instead = f", in place of {old.version}" if old and old.version != new.version else ""
    return f"install {title} into {home}{instead}"


def recorded(home: str, owner: str) -> PrefixRecord | None:
    with explained(f"read {record_path(home, owner)}"), as_reader(home):
        return read_record(home, owner)


def inspected(context: RunContext, home: str, owner: str, locked: bool = False) -> Inspection:
    """Once in a run, and again under the lock. What had to be hashed is noted, so that no later run hashes it."""
    root = os.path.realpath(home)
    if locked or (root, owner) not in context.inspections:
        with as_reader(home):
            before = THIS_MACHINE.changed_at(record_path(root, owner))
            found = context.inspections[root, owner] = inspect(THIS_MACHINE, root, owner)
        if found.stamps and not locked:
            amend(context, root, owner, before, stamps=found.stamps)
    return context.inspections[root, owner]


def broken(context: RunContext, home: str, owner: str, locked: bool = False) -> list[str]:
    """The paths below home that need a repair."""
    return inspected(context, home, owner, locked).named(MISSING, DAMAGED, UNREADABLE)


def amend(context: RunContext, home: str, owner: str, read_at: float | None, **learned: Any) -> None:
    """Adds to the record whose ctime is `read_at`, where that can be done at once. It only saves later runs work."""
    path = record_path(home, owner)
    if context.takes_notes and not interrupted(home):
        with suppress(OSError, Refusal), as_account(worker_in(home)), Lock(f"{home}/{DIRECTORY}/lock", 0):
            if THIS_MACHINE.changed_at(path) == read_at and (stored := read_stored(path)):
                stamps = {**stored.get("stamps", {}), **learned.get("stamps", {})}
                if stored.get("files") and not stored.get("digests"):  # its time is all that tells a later edit
                    stored["listed"] = stored.get("listed") or stamp_of(os.lstat(path))
                store(path, {**stored, **learned, "stamps": stamps})


def recover(context: RunContext, home: str) -> None:
    """Waits for another host's run there, or cleans up after one that was killed."""
    if interrupted(home) and not context.dry:
        with staging(context, home, 0):
            pass


def remove(context: RunContext, home: str, owner: str) -> bool:
    root = os.path.realpath(home)
    record = recorded(root, owner)
    with explained(f"remove {TITLES[owner]} from {home}"):
        if not context.dry and (record or interrupted(root)):
            with working_in(context, home), _locked(context, root) as lock:
                if record := read_record(root, owner):
                    _take_out(context, home, owner, record)
                    lock.levels = max(lock.levels, record.levels + 1)
        elif record:
            require_room_in(home, 0)
            with working_in(context, home):
                _take_out(context, home, owner, record)
    return record is not None


def _take_out(context: RunContext, home: str, owner: str, record: PrefixRecord) -> None:
    from .removal import carry_out, plan_removal

    root = os.path.realpath(home)
    removal = plan_removal(root, owner, record)
    require_steady(root, [*removal.going, *removal.returning])
    context.do(carry_out, root, owner, record, removal)
    context.changes.append(f"remove {TITLES[owner]} {record.installed.version} from {home}")
    if removal.returning:
        context.changes.append(f"put back what it displaced in {home}: {some(sorted(removal.returning))}")
    if removal.staying:
        context.warnings.append(f"Changed since the install, and so left in {root}: {some(removal.staying)}.")
    if owner != ENVIRONMENT:
        report_kept(context, root, removal.returning.values())


def report_kept(context: RunContext, root: str, leaving: Collection[str] = ()) -> None:
    kept = (f"{folder}/{name}" for folder, __, names in os.walk(f"{root}/{SET_ASIDE}") for name in names)
    if any(os.path.relpath(path, root) not in leaving for path in kept):
        context.warnings.append(f"Files that were set aside stay in {root}/{SET_ASIDE}. Delete them if you need none.")


@contextmanager
def _locked(context: RunContext, home: str) -> Iterator[Lock]:
    require_room(f"{home}/{DIRECTORY}", 0)
    with Lock(f"{home}/{DIRECTORY}/lock", context.lock_timeout) as lock:
        require_trusted(f"{home}/{DIRECTORY}")  # in a sticky folder, someone may have made it since we looked
        lock.levels = max(lock.levels, new_levels(home) + 1)
        earlier = THIS_MACHINE.directories(f"{home}/{SET_ASIDE}")
        if journal.settle(home):
            new = [path for path in THIS_MACHINE.directories(f"{home}/{SET_ASIDE}") if path not in earlier]
            kept = f" Other files that were in the way are in {some(new)}." if new else ""
            context.warnings.append(f"Cleaned up after a run that was interrupted in {home}.{kept}")
        journal.discard_work(home)
        yield lock


class _Layout:
    """Works out where each staged file goes, and refuses before anything has moved."""

    def __init__(self, root: str, owner: str, leaving: set[str], theirs: set[str]) -> None:
        self.root = root
        self.owner = owner
        self.leaving = leaving
        self.theirs = theirs
        self.passed_over: dict[str, str] = {}  # the staged file for each of `theirs`
        self.moves = Moves(sorted(leaving))
        self.needed: set[str] = set()
        self.bare: set[str] = set()  # directories that leave, and held no file
        self._new: set[str] = set()

    def add(self, staged: str, below: str) -> None:
        for base in sorted(os.listdir(staged)):
            source, name = os.path.join(staged, base), os.path.join(below, base)
            if name == DIRECTORY:
                raise Refusal(f"The files to install hold {DIRECTORY}, where records are kept.", "Leave it out.")
            if os.path.isdir(source) and not os.path.islink(source):
                self.add(source, self.directory(name))
            else:
                self.file(source, name, THIS_MACHINE.link(source))

    def _is_free(self, name: str) -> bool:
        return name in self.leaving or os.path.dirname(name) in self._new or not os.path.lexists(f"{self.root}/{name}")

    def directory(self, name: str) -> str:
        path = f"{self.root}/{name}"
        if name in self.moves.arriving:
            raise self._in_the_way(name)
        if self._is_free(name):
            if name not in self._new:
                self._new.add(name)
                self.moves.directories.append(name)
        elif os.path.islink(path):
            return self._follow(path)
        elif not os.path.isdir(path):
            raise self._in_the_way(name)
        self.needed.add(name)
        return name

    def _follow(self, link: str) -> str:
        target = os.path.realpath(link)
        if not is_inside(target, self.root) or os.path.islink(target):  # a loop resolves to a link
            raise Refusal(
                f"{link} is a link to {target}, which is not a directory inside {self.root}.",
                "Choose the prefix that really holds the files, or make it a directory.",
            )
        name = ""
        for part in filter(None, target[len(self.root) :].split("/")):
            name = self.directory(os.path.join(name, part))
        return name

    def file(self, source: str, name: str, link: str | None) -> None:
        path = f"{self.root}/{name}"
        if name in self.moves.arriving or name in self.needed:
            raise self._in_the_way(name)
        if name in self.theirs:
            self.passed_over[name] = source
            return
        if not self._is_free(name):
            if link and link == THIS_MACHINE.link(path):
                return  # someone else's, and just what we need
            if not self._empties(name):
                raise self._in_the_way(name)
            self.moves.leaving.append(name)
            if not any(is_inside(file, name) for file in self.leaving):
                self.bare.add(name)
        self.moves.arriving[name] = source

    def _empties(self, name: str) -> bool:
        """Whether it is a directory with nothing but files that leave."""
        path = f"{self.root}/{name}"
        if os.path.islink(path) or not os.path.isdir(path):
            return False
        inside = (f"{name}/{base}" for base in os.listdir(path))
        return all(child in self.leaving or self._empties(child) for child in inside)

    def _in_the_way(self, name: str) -> Refusal:
        return Refusal(
            f"{self.root}/{name} is in the way, and is not a file of the {TITLES[self.owner]} that we installed.",
            "Move it away, or choose another prefix.",
        )
