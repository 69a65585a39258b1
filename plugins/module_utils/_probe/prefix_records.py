"""The records of what we installed into a prefix. They lie in the prefix, so that hosts that share it share them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from .._catalog.libraries import LIBRARIES
from .._stored import CANNOT_READ, from_stored, load_stored
from .machine import Machine

DIRECTORY = ".gpufleet"
SET_ASIDE = f"{DIRECTORY}/set-aside"
TOOLKIT = "toolkit"
CUDNN = "cudnn"
ENVIRONMENT = "environment"  # the script, the modulefile and the compiler's links
TITLES = {TOOLKIT: "CUDA Toolkit", CUDNN: "cuDNN", ENVIRONMENT: "environment of CUDA"}
TITLES.update({name: library.title for name, library in LIBRARIES.items()})
FORMAT = 2  # 1 knew only the files' sizes
_LARGEST_RECORD = 256 << 20


@dataclass(frozen=True)
class Installed:
    version: str
    method: str  # archive, runfile or conda
    cuda_major: int | None = None
    components: tuple[str, ...] = ()
    source: str | None = None  # of a src: its sha256 where one was given, or else its file name


@dataclass(frozen=True)
class PrefixRecord:
    """The mappings are by path below home, with directory links resolved."""

    installed: Installed
    files: dict[str, int]  # sizes
    directories: list[str]  # those that we made
    levels: int  # how many directories we made from home upwards
    digests: dict[str, str] = field(default_factory=dict)  # the sha256, or link: and the target
    builds: dict[str, str] = field(default_factory=dict)  # the build IDs of ELF files
    stamps: dict[str, str] = field(default_factory=dict)  # mtime and ctime, when the content was last known
    fingerprint: str | None = None  # of a src without a checksum
    origin: str | None = None  # the path of a src on the host, for a repair
    displaced: dict[str, str] = field(default_factory=dict)  # where the files lie that come back when ours go
    listed: str | None = None  # the stamp that a record without digests had before it was written again
    installed_by: str | None = None  # uid@host:home, which tells an install from a copy or from someone else's


def as_record(stored: Any) -> PrefixRecord:
    files = {name: int(stored["files"][name]) for name in relative_paths(stored["files"])}
    contents = {key: stored.get(key, {}) for key in ("digests", "builds", "stamps", "displaced")}
    source = {key: stored.get(key) for key in ("fingerprint", "origin", "listed", "installed_by")}
    texts = [text for mapping in contents.values() for text in mapping.values()]
    if {*map(type, texts), *(type(text) for text in source.values() if text is not None)} - {str}:
        raise TypeError
    as_displaced(contents["displaced"])
    if source["listed"] is not None and not re.fullmatch(r"[0-9]+ [0-9]+", source["listed"]):
        raise ValueError
    directories, installed = relative_paths(stored["directories"]), from_stored(Installed, stored["installed"])
    return PrefixRecord(installed, files, directories, int(stored["levels"]), **contents, **source)


def as_displaced(stored: Any) -> dict[str, str]:
    places = relative_paths(list(stored.values()))
    if not all(place.startswith(f"{SET_ASIDE}/") for place in places):
        raise ValueError
    return dict(zip(relative_paths(stored), places))


def relative_paths(names: Any) -> list[str]:
    """They will be deleted one day, so none may lead out of the prefix."""
    if not isinstance(names, (list, dict)):
        raise TypeError
    joined = "/".join(["", *names, ""])
    if any(part in joined for part in ("\0", "//", "/./", "/../")):
        raise ValueError
    return list(names)


def record_path(home: str, owner: str) -> str:
    return f"{home}/{DIRECTORY}/{owner}.json"


def is_ours(machine: Machine, home: str, owner: str) -> bool:
    """Whether we installed it. True also while a conda run is under way, or after one was killed."""
    return machine.exists(record_path(home, owner))


def read_json(machine: Machine, path: str) -> Any:
    """Raises one of CANNOT_READ."""
    return load_stored(machine.read_bytes(path, _LARGEST_RECORD), path, FORMAT)


def read_installed(machine: Machine, home: str, owner: str) -> Installed | None:
    """None also for a record that cannot be read; whoever writes there refuses it with the reason."""
    try:
        return from_stored(Installed, read_json(machine, record_path(home, owner))["installed"])
    except CANNOT_READ:
        return None
