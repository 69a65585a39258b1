"""The whole record of an install: what the facts read of it, and every file and directory that it made."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from .._errors import Refusal
from .._probe.prefix_records import FORMAT, PrefixRecord, as_record, record_path
from .._stored import DAMAGE, dump_stored, load_stored
from .._system import files


def read_record(home: str, owner: str) -> PrefixRecord | None:
    path = record_path(home, owner)
    try:
        stored = read_stored(path)
        return None if stored is None else as_record(stored)
    except DAMAGE:
        raise damaged(path) from None


def write_record(path: str, record: PrefixRecord) -> None:
    store(path, {**vars(record), "installed": asdict(record.installed)})


def damaged(path: str) -> Refusal:
    return Refusal(
        f"{path} is damaged, so it is not known which files this collection installed.",
        "Restore it from a backup, or delete it and the files of that install by hand.",
    )


def read_stored(path: str) -> Any | None:
    try:
        with open(path, "rb") as file:
            return load_stored(file.read(), path, FORMAT)
    except (FileNotFoundError, NotADirectoryError):
        return None


def store(path: str, content: dict[str, Any]) -> None:
    files.write(path, dump_stored(FORMAT, content).encode(), anew=True)
