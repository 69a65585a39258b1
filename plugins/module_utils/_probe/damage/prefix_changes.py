"""Which of the files that we put into a prefix are no longer what we put there."""

from __future__ import annotations

import os

from ..._stored import CANNOT_READ
from ..machine import Machine
from ..prefix_records import CUDNN, TOOLKIT, as_record, read_json, record_path
from .file_status import UNREADABLE, Change, Inspection, looks_changed, status_of


def find_changes(machine: Machine, home: str) -> list[Change]:
    """Empty for a sound home, and for one without a record."""
    return [change for owner in (TOOLKIT, CUDNN) for change in inspect(machine, home, owner).changes]


def inspect(machine: Machine, home: str, owner: str) -> Inspection:
    path = record_path(home, owner)
    written = status_of(machine, path)
    if written is None:
        return Inspection()
    try:
        stored = read_json(machine, path)
        if "conda" in stored:
            from .conda_files import inspect_conda

            return inspect_conda(machine, home, owner, stored)
        record = as_record(stored)
    except CANNOT_READ:
        # Another host's switch takes the record away for a moment.
        there = status_of(machine, path) is not None
        return Inspection([Change(owner, os.path.relpath(path, home), UNREADABLE)] if there else [])
    listed_at = int(record.listed.split()[1]) if record.listed else written.st_ctime_ns
    suspects = [
        name
        for name, size in record.files.items()
        # A digest without a stamp is of a file that a repair has left as the user had it.
        if (name in record.digests and name not in record.stamps)
        or looks_changed(machine, f"{home}/{name}", size, record.stamps.get(name), listed_at)
    ]
    if not suspects:
        return Inspection()
    from .file_damage import examine

    return examine(machine, home, owner, record, suspects)
