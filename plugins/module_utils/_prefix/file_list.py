"""The whole record of an install: what the facts read of it, and every file and directory that it made."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from typing import Any

from .._errors import Refusal
from .._probe.prefix_records import FORMAT, Installed, as_installed, record_path
from .._stored import DAMAGE


@dataclass(frozen=True)
class Record:
    installed: Installed
    files: dict[str, int]  # size by path below home, with directory links resolved
    directories: list[str]  # those that we made
    levels: int  # how many directories we made from home upwards


def read_record(home: str, owner: str) -> Record | None:
    path = record_path(home, owner)
    try:
        stored = read_stored(path)
        if stored is None:
            return None
        installed = as_installed(stored["installed"])
        files = {name: int(stored["files"][name]) for name in relative_paths(stored["files"])}
        return Record(installed, files, relative_paths(stored["directories"]), int(stored["levels"]))
    except DAMAGE:
        raise damaged(path) from None


def write_record(path: str, record: Record) -> None:
    store(path, asdict(record))


def damaged(path: str) -> Refusal:
    return Refusal(
        f"{path} is damaged, so it is not known which files are ours.",
        "Restore it from a backup, or delete it and the files of that install by hand.",
    )


def relative_paths(names: Any) -> list[str]:
    """They will be deleted one day, so none may lead out of the prefix."""
    if not isinstance(names, (list, dict)):
        raise TypeError
    if any(not isinstance(name, str) or "\0" in name or {"", ".", ".."} & set(name.split("/")) for name in names):
        raise ValueError
    return list(names)


def read_stored(path: str) -> Any | None:
    try:
        with open(path, "rb") as file:
            stored = json.load(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stored["format"] > FORMAT:
        raise Refusal(
            f"{path} has format {stored['format']}, from a newer gpufleet.nvidia; this one reads {FORMAT}.",
            "Upgrade the collection.",
        )
    return stored


def store(path: str, content: dict[str, Any]) -> None:
    with open(f"{path}.new", "w", encoding="ascii") as file:
        os.fchmod(file.fileno(), 0o644)
        json.dump({"format": FORMAT, **content}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    os.rename(f"{path}.new", path)
