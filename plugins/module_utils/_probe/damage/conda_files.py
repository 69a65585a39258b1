"""The files of the conda packages that we added, against conda's own lists of them."""

from __future__ import annotations

import json
import os
from typing import Any

from ..._stored import DAMAGE, from_stored
from ..cuda.prefixes import conda_lists
from ..machine import Machine
from ..prefix_records import Installed, PrefixRecord, relative_paths
from .file_status import MISSING, UNREADABLE, Change, Inspection, looks_changed, status_of

_LARGEST_LIST = 256 << 20


def inspect_conda(machine: Machine, home: str, owner: str, stored: Any) -> Inspection:
    """Raises one of DAMAGE for a record of another shape."""
    if stored["installed"] is None:  # conda is at work on the first install, or was killed in it
        return Inspection()
    lists = conda_lists(machine, home)
    ours = [path for path, (name, __, __) in lists.items() if name in stored["conda"]["packages"]]
    record = PrefixRecord(from_stored(Installed, stored["installed"]), {}, [], 0, stamps=dict(stored.get("stamps", {})))
    changes = []
    for path in ours:
        try:
            changes += [Change(owner, name, MISSING) for name in _note_suspects(machine, home, path, record)]
        except DAMAGE:
            changes.append(Change(owner, os.path.relpath(path, home), UNREADABLE))
    if not record.files:
        return Inspection(changes)
    from .file_damage import examine

    found = examine(machine, home, owner, record, list(record.files))
    if found.changes:  # where two packages have a file of one name, the later one has overwritten it
        texts = [machine.read_bytes(path, _LARGEST_LIST) for path in lists]
        changes += [row for row in found.changes if sum(f'"{row.name}"'.encode() in text for text in texts) < 2]
    return Inspection(changes, found.stamps)


def _note_suspects(machine: Machine, home: str, path: str, record: PrefixRecord) -> list[str]:
    """Adds the package's files that look changed to the record, and returns those that are missing."""
    package, written = json.loads(machine.read_bytes(path, _LARGEST_LIST)), status_of(machine, path)
    rows = {row["_path"]: row for row in package.get("paths_data", {}).get("paths", ())}
    missing, listed_at = [], written.st_ctime_ns if written else 0
    for name in relative_paths(package.get("files", [])):
        if name.endswith(".pyc"):
            continue
        file, row = f"{home}/{name}", rows.get(name, {})
        # A power cut can leave a file empty, and older than its list.
        is_emptied = row.get("path_type") == "hardlink" and row.get("size_in_bytes") and not machine.size(file)
        if not is_emptied and not looks_changed(machine, file, None, record.stamps.get(name), listed_at):
            continue
        status = status_of(machine, file)
        if status is None:
            missing.append(name)
        elif row.get("path_type") == "hardlink":
            # A file into which conda writes the environment's path has another size and digest than in the package.
            plain = row.get("sha256_in_prefix") in (None, row.get("sha256")) and not row.get("prefix_placeholder")
            record.files[name] = int(row.get("size_in_bytes", status.st_size)) if plain else status.st_size
            if digest := row.get("sha256_in_prefix") or (plain and row.get("sha256")):
                record.digests[name] = str(digest)
    return missing
