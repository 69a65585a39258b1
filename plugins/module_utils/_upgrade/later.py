"""What was changed on a node since an upgrade last saw it, by hand or by another run. A rollback keeps that."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from .._formats.install_record import Entry
from .._packages.installer import Installer
from .journal import Journal, Snapshot
from .packages import packages_of
from .snapshots import capture


def take_in_later_changes(installer: Installer, journal: Journal) -> None:
    """Makes them part of both where the node came from and where it goes, so that no switch undoes them."""
    before, after = journal.before, journal.after
    seen = before if journal.is_untouched else journal.reached
    now = capture(installer, after, [*before.files, *(seen.files if seen else ())], of_packages=False)
    if seen:
        known = [copy.deepcopy(seen)]
    else:  # cut short, or by an earlier release: the node has some of each
        known = [copy.deepcopy(before), _as_completed(after, before, now)]
        now = _without_what_packages_did(installer, now, known)
    ahead = journal.is_untouched and not journal.is_rollback  # then the files that were asked for are still written
    keep_later(after, known, now, is_exact=bool(seen), spare=before if ahead else None)
    keep_later(before, known, now, is_exact=bool(seen))
    if journal.reached:
        journal.reached = now


def _as_completed(after: Snapshot, before: Snapshot, now: Snapshot) -> Snapshot:
    """With what the installers add once the packages are in. Their dry run has named those files in `before`."""
    done = copy.deepcopy(after)
    if not after.choices:
        return done
    for name, entry in now.entries.items():
        for path in entry["files"].keys() & before.files.keys() - after.files.keys():
            if path not in before.entries.get(name, {}).get("files", ()):
                done.entries[name]["files"][path], done.files[path] = entry["files"][path], now.files.get(path)
    for row in after.choices["toolkits"]:
        if row["default"] or not done.default_toolkit:
            done.default_toolkit = f"/usr/local/cuda-{'.'.join(row['version'].split('.')[:2])}"
    return done


def _without_what_packages_did(installer: Installer, now: Snapshot, known: Sequence[Snapshot]) -> Snapshot:
    """A switch itself removes files and links, and brings a package's own in place of an edited one.

    The steps that it had yet to do are no later change either: the way back would never do them.
    """
    ours = {path for snapshot in (now, *known) for entry in snapshot.entries.values() for path in entry["files"]}
    dropped = ours - {path for entry in now.entries.values() for path in entry["files"]}
    dropped_or_edited = dropped.union(packages_of(installer).edited(list(now.present)))
    files = {path: file for path, file in now.files.items() if path in dropped_or_edited or (file and path in ours)}
    default = now.default_toolkit or known[0].default_toolkit
    entries = {
        name: {**entry, "pending": known[0].entries.get(name, {}).get("pending", {})}
        for name, entry in now.entries.items()
    }
    return replace(now, files=files, entries=entries, default_toolkit=default)


def keep_later(
    snapshot: Snapshot, known: Sequence[Snapshot], now: Snapshot, is_exact: bool, spare: Snapshot | None = None
) -> None:
    """Gives `snapshot` each value of `now` that none of the `known` states had.

    Unless `is_exact`, a missing hold proves nothing. A file in which `snapshot` differs from `spare` is left alone.
    """
    planned = {path for path, file in snapshot.files.items() if spare and file != spare.files.get(path)}
    for path, file in now.files.items():
        if path not in planned and all(file != state.files.get(path) for state in known if _knows(state, path, known)):
            snapshot.files[path] = file
    for name in snapshot.entries.keys() & now.entries.keys():
        states = [_whole(state.entries.get(name, {})) for state in known]
        snapshot.entries[name] = _merged_entry(_whole(snapshot.entries[name]), states, now.entries[name], planned)
    snapshot.holds = _merged_names(snapshot.holds, [state.holds for state in known], now.holds, removals=is_exact)
    if is_exact:
        snapshot.automatic = _merged_names(snapshot.automatic, [state.automatic for state in known], now.automatic)
    if _has_lost_its_default(snapshot) or all(now.default_toolkit != state.default_toolkit for state in known):
        snapshot.default_toolkit = now.default_toolkit


def _has_lost_its_default(snapshot: Snapshot) -> bool:
    home = snapshot.default_toolkit
    brings_it = snapshot.entries.get(os.path.basename(home), {}).get("roots")
    return home.startswith("/usr/local/") and not os.path.isdir(home) and not brings_it


def _knows(state: Snapshot, path: str, known: Sequence[Snapshot]) -> bool:
    """One that does not list a file says nothing of it, unless none does: then it was not there."""
    return path in state.files or not any(path in other.files for other in known)


def _whole(entry: dict[str, Any]) -> dict[str, Any]:
    return Entry.from_stored(entry).as_stored()


def _merged_names(
    names: Iterable[str], known: Sequence[Iterable[str]], now: Iterable[str], removals: bool = True
) -> list[str]:
    states = [set(state) for state in known]
    removed = set.intersection(*states) - set(now) if removals else set()
    return sorted({*names, *(set(now) - set.union(*states))} - removed)


def _merged_entry(
    entry: dict[str, Any], known: Sequence[dict[str, Any]], now: dict[str, Any], planned: set[str]
) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for field, value in entry.items():
        states = [state[field] for state in known]
        if isinstance(value, list):
            merged[field] = _merged_names(value, states, now[field])
            continue
        keys = {key for row in (now[field], *states) for key in row} - planned
        later = {key for key in keys if all(now[field].get(key) != state.get(key) for state in states)}
        if field == "wanted" and "version" in now[field] and any(value != state for state in states):
            later = set()  # it says what the packages are, and those move
        merged[field] = {key: row for key, row in value.items() if key not in later}
        merged[field].update({key: now[field][key] for key in later if key in now[field]})
    if merged["roots"] and not merged["wanted"]:
        merged["wanted"] = now["wanted"]
    return merged
