"""The generations of one environment. A new one is made beside the one in use, and a single rename switches to it."""

from __future__ import annotations

import base64
import csv
import glob
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from .._checksum import file_digest
from .._probe.environments import CURRENT, FORMAT, GENERATION, RECORD, STORE, Made, distributions
from .._probe.machine import THIS_MACHINE
from .._stored import dump_stored
from .._system import files
from .._system.disk import remove_empty
from .._system.syncing import sync_files, sync_names

LOCK = f"{STORE}/lock"
LINKS = ("bin", "etc", "include", "lib", "lib64", "share", "pyvenv.cfg")
_REAL_PATHS = """\
# Managed by gpufleet.nvidia. A running program keeps its packages when the environment is replaced.
import os, sys; sys.path[:] = [os.path.realpath(p) if p.startswith(sys.prefix + os.sep) else p for p in sys.path]
"""


def is_foreign(path: str) -> bool:
    """Whether something is there that we did not make, or has been made over ours."""
    if not os.path.isdir(path):
        return os.path.lexists(path)
    if os.path.islink(f"{path}/{STORE}") or not os.path.isdir(f"{path}/{STORE}"):
        return bool(set(os.listdir(path)) - {"lost+found"})
    present = (name for name in LINKS if os.path.lexists(f"{path}/{name}"))
    return any(THIS_MACHINE.link(f"{path}/{name}") != f"{CURRENT}/{name}" for name in present)


def is_linked(path: str) -> bool:
    return all(os.path.lexists(f"{path}/{name}") for name in LINKS)


def home_of(path: str, generation: str) -> str:
    return f"{path}/{STORE}/{generation}"


def _generations(path: str) -> list[str]:
    return [
        name
        for name in map(os.path.basename, THIS_MACHINE.directories(f"{path}/{STORE}"))
        if GENERATION.fullmatch(name)
    ]


def _discard(home: str) -> None:
    """NFS keeps a file that a job has open. What stays has no record, and so goes with the next change."""
    files.remove(f"{home}/{RECORD}")
    shutil.rmtree(home, ignore_errors=True)


@contextmanager
def new_generation(path: str) -> Iterator[tuple[str, str]]:
    """Its home, and a folder to work in. Call it with the lock. Its name is new, as a killed run's pip may live on."""
    in_use = THIS_MACHINE.link(f"{path}/{CURRENT}")
    for home in (home_of(path, name) for name in _generations(path) if name != in_use):
        if not os.path.exists(f"{home}/{RECORD}"):
            _discard(home)
    home, work = (home_of(path, os.urandom(4).hex()) for __ in range(2))
    try:
        os.mkdir(work, 0o700)
        yield home, work
    finally:
        _discard(work)
        if THIS_MACHINE.link(f"{path}/{CURRENT}") != os.path.basename(home):
            _discard(home)


def complete(home: str) -> dict[str, str]:
    """Adds what every generation has. Returns the digests of its files that belong to no package."""
    for name in (name for name in LINKS if not os.path.lexists(f"{home}/{name}")):
        os.mkdir(f"{home}/{name}")
    for folder in glob.glob(f"{glob.escape(home)}/lib/python*/site-packages"):
        files.write(f"{folder}/gpufleet.pth", _REAL_PATHS.encode())
    packaged = {name for names in _files_by_package(home).values() for name in names}
    return {name: _digest(f"{home}/{name}") for name in _walk(home) if name not in packaged}


def switch(path: str, made: Made) -> None:
    """The generation before it stays, for the jobs that run in it."""
    home, before = home_of(path, made.generation), THIS_MACHINE.link(f"{path}/{CURRENT}")
    names = list(_walk(home, with_caches=True))
    sync_files(f"{home}/{name}" for name in names)
    sync_names(home, names)
    files.write(f"{home}/{RECORD}", dump_stored(FORMAT, asdict(made)).encode())
    link(path)
    files.set_link(f"{path}/{CURRENT}", made.generation)
    for name in set(_generations(path)) - {made.generation, before}:
        _discard(home_of(path, name))


def link(path: str) -> None:
    for name in (name for name in LINKS if not os.path.lexists(f"{path}/{name}")):
        os.symlink(f"{CURRENT}/{name}", f"{path}/{name}")
    files.sync_directory(path)


def remove(path: str) -> None:
    """Call it with the lock, and `remove_folders` after that."""
    for name in (CURRENT, *LINKS):
        files.remove(f"{path}/{name}")
    for name in _generations(path):
        _discard(home_of(path, name))


def remove_folders(path: str, levels: int) -> None:
    remove_empty(f"{path}/{STORE}", 1 + levels)


def _walk(home: str, with_caches: bool = False) -> Iterator[str]:
    for folder, folders, names in os.walk(home):
        folders[:] = [name for name in folders if with_caches or name != "__pycache__"]
        links = (name for name in folders if os.path.islink(f"{folder}/{name}"))
        yield from (f"{folder}/{name}"[len(home) + 1 :] for name in (*names, *links))


def _digest(path: str) -> str:
    target = THIS_MACHINE.link(path)
    return hashlib.sha256(os.fsencode(target) if target else THIS_MACHINE.read_bytes(path)).hexdigest()


def _files_by_package(home: str) -> dict[str, dict[str, str]]:
    """With their hashes, from each package's RECORD. On EL, lib64 is the name that pip uses for lib."""
    found = {}
    for name, (__, folder) in distributions(THIS_MACHINE, home).items():
        rows = (row for row in csv.reader(THIS_MACHINE.read(f"{folder}/RECORD").splitlines()) if len(row) > 1)
        site = os.path.dirname(folder)[len(home) + 1 :]
        hashes = {re.sub("^lib64/", "lib/", os.path.normpath(f"{site}/{row[0]}")): row[1] for row in rows}
        found[name] = {path: digest for path, digest in hashes.items() if "/__pycache__/" not in path}
    return found


def _is_edited(path: str, listed: str, since: float) -> bool:
    """Only a file that was written after the environment was made is read."""
    status = THIS_MACHINE.status(path)
    if not status or status.st_ctime < since or not listed.startswith("sha256=") or not os.path.isfile(path):
        return False
    return base64.urlsafe_b64encode(bytes.fromhex(file_digest(path))).decode().rstrip("=") != listed[len("sha256=") :]


def lacks_files(path: str, made: Made) -> bool:
    home = home_of(path, made.generation)
    listed = _files_by_package(home)
    return any(not os.path.lexists(f"{home}/{file}") for name in made.packages for file in listed.get(name, ()))


def additions(path: str, made: Made) -> dict[str, list[str]]:
    """What users have put in: the files of each package by its name, and each other file by its own."""
    home = home_of(path, made.generation)
    present, listed = set(_walk(home)) - {RECORD}, _files_by_package(home)
    ours = {*made.packages, *made.seeded}
    added = {name: sorted(present.intersection(listed[name])) for name in listed if name not in ours}
    packaged = {file for names in listed.values() for file in names}
    loose = [file for file in present - packaged if made.files.get(file) != _digest(f"{home}/{file}")]
    since = os.stat(f"{home}/{RECORD}").st_mtime
    hashes = {file: digest for name in ours for file, digest in listed.get(name, {}).items()}
    edited = [file for file in present.intersection(hashes) if _is_edited(f"{home}/{file}", hashes[file], since)]
    return {**added, **{file: [file] for file in sorted([*loose, *edited]) if "/.nfs" not in file}}


def carry_over(path: str, old: Made, new: Made) -> list[str]:
    """Copies the users' additions into the new generation. Returns those that it could not."""
    source, home, left = home_of(path, old.generation), home_of(path, new.generation), []
    # A file in the folder of a package that has gone would make that name importable.
    listed = _files_by_package(source)
    folders = {"/".join(file.split("/")[:4]) for name in old.packages for file in listed.get(name, ())}
    gone = tuple(f"{folder}/" for folder in folders if not os.path.lexists(f"{home}/{folder}"))
    for name, paths in additions(path, old).items():
        if name in new.packages or name in new.seeded:
            continue
        taken = (file for file in paths if os.path.lexists(f"{home}/{file}"))
        clashes = any(_digest(f"{source}/{file}") != _digest(f"{home}/{file}") for file in taken)
        if old.python != new.python or clashes or name.startswith(gone):
            left.append(name)
            continue
        for file in (file for file in paths if not os.path.lexists(f"{home}/{file}")):
            os.makedirs(os.path.dirname(f"{home}/{file}"), exist_ok=True)
            shutil.copy2(f"{source}/{file}", f"{home}/{file}", follow_symlinks=False)
            # Scripts and Jupyter's kernels name their interpreter.
            if not file.startswith("lib/") and not os.path.islink(f"{home}/{file}"):
                data = THIS_MACHINE.read_bytes(f"{home}/{file}", 1 << 20)
                if os.fsencode(source) in data and len(data) < 1 << 20:
                    files.write(f"{home}/{file}", data.replace(os.fsencode(source), os.fsencode(home)), mode=None)
    return left
