"""conda deletes and overwrites files without asking whose they are, so those that are not ours are copied first."""

from __future__ import annotations

import filecmp
import glob
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from ..._download.context import RunContext
from ..._errors import Refusal
from ..._probe.damage.file_status import DAMAGED, REPLACED, is_blank
from ..._probe.damage.prefix_changes import inspect
from ..._probe.machine import THIS_MACHINE
from ..._probe.prefix_records import SET_ASIDE
from ..._system import files
from ..._system.disk import make_directories
from ..._system.syncing import sync_files, sync_names
from .. import set_aside, tree
from ..ownership import locate
from .state import Package, read_packages

# Where packages of CUDA and of its compiler put files. Python's folders are large, and hold none of them.
_FOLDERS = ("bin", "etc", "include", "lib", "nvvm", "targets")
# An empty file beside a folder of copies, from when they are whole until the tool has ended. By `put_back`.
_MARKS = {True: ".put-back", False: ".in-the-way"}


def changed_files(home: str, owner: str, kinds: Collection[str] = (DAMAGED, REPLACED)) -> list[str]:
    """Of our packages."""
    root = os.path.realpath(home)
    found = (locate(root, name) for name in inspect(THIS_MACHINE, root, owner).named(*kinds))
    return [name for name in found if name and not is_blank(f"{root}/{name}")]


def _files_of(packages: Iterable[Package]) -> set[str]:
    names: set[str] = set()
    for package in packages:
        with suppress(Refusal):
            names.update(package.listed("files"))
    return names


def unpackaged_files(home: str, packages: Iterable[Package]) -> list[str]:
    root, found = os.path.realpath(home), []
    for top in _FOLDERS:
        for folder, folders, names in os.walk(f"{root}/{top}"):
            folders[:] = [name for name in folders if not name.startswith(("python", "node_modules", "__pycache__"))]
            found += [os.path.relpath(f"{folder}/{name}", root) for name in names]
    listed = _files_of(packages) if found else set()
    return [name for name in found if name not in listed and locate(root, name) == name and _is_readable(root, name)]


def _is_readable(root: str, name: str) -> bool:
    return os.path.islink(f"{root}/{name}") or os.access(f"{root}/{name}", os.R_OK)


@contextmanager
def guarded(context: RunContext, home: str, names: Iterable[str], put_back: bool) -> Iterator[dict[str, str]]:
    """A file that the tool takes is put back, or else stays set aside. Afterwards the mapping says where."""
    root = os.path.realpath(home)
    folder = set_aside.new_folder(root)
    copies = {name: f"{folder}/{name}" for name in names}
    for name, place in copies.items():
        make_directories(os.path.dirname(f"{root}/{place}"))
        _copy(f"{root}/{name}", f"{root}/{place}")
    sync_files(f"{root}/{place}" for place in copies.values())
    sync_names(root, copies.values())
    if copies:
        files.write(f"{root}/{folder}{_MARKS[put_back]}", b"")
    taken: dict[str, str] = {}
    try:
        yield taken
    finally:
        taken.update(_settle(context, home, folder, put_back, copies, copies if put_back else ()))


@contextmanager
def resumed(context: RunContext, home: str, owner: str, same_release: bool) -> Iterator[dict[str, str]]:
    """Around the tool's next run: ends each `guarded` that was killed. The mapping has the files that had to yield."""
    root = os.path.realpath(home)
    left = [
        (os.path.relpath(mark, root).removesuffix(ending), put_back)
        for put_back, ending in _MARKS.items()
        for mark in sorted(glob.glob(f"{glob.escape(root)}/{SET_ASIDE}/*{ending}"), reverse=True)
    ]
    newer = {*changed_files(home, owner), *unpackaged_files(home, read_packages(home).values())} if left else set()
    displaced: dict[str, str] = {}
    try:
        yield displaced
    finally:
        packaged = _files_of(read_packages(home).values()) - newer if left else set()
        for folder, put_back in left:
            copies = _copies_in(root, folder)
            returning = {name for name in copies if not os.path.lexists(f"{root}/{name}")}
            if put_back and same_release:
                returning |= packaged
                packaged = packaged - copies.keys()
            taken = _settle(context, home, folder, put_back, copies, returning)
            displaced.update({} if put_back else taken)


def _copies_in(root: str, folder: str) -> dict[str, str]:
    top = f"{root}/{folder}"
    paths = (f"{below}/{name}" for below, folders, names in os.walk(top) for name in (*folders, *names))
    places = {os.path.relpath(path, top): os.path.relpath(path, root) for path in paths}
    return {name: place for name, place in places.items() if locate(root, place) == place}


def _settle(
    context: RunContext, home: str, folder: str, put_back: bool, copies: dict[str, str], returning: Collection[str]
) -> dict[str, str]:
    """Returns the copies that stay."""
    root, taken = os.path.realpath(home), {}
    for name, place in copies.items():
        if _is_same(f"{root}/{name}", f"{root}/{place}"):
            os.unlink(f"{root}/{place}")
        elif name in returning:
            set_aside.move(root, place, name)
        else:
            taken[name] = place
        set_aside.tidy(root, place)
    if locate(root, mark := folder + _MARKS[put_back]) == mark:
        files.remove(f"{root}/{mark}")
        set_aside.tidy(root, mark)
    if taken:
        tree.report_set_aside(context, home, list(taken), folder)
    return taken


def _copy(source: str, target: str) -> None:
    status = os.lstat(source)
    shutil.copy2(source, target, follow_symlinks=False)
    with suppress(PermissionError):
        os.lchown(target, status.st_uid, status.st_gid)


def _is_same(path: str, copy: str) -> bool:
    if os.path.islink(path) or os.path.islink(copy):
        return THIS_MACHINE.link(path) == THIS_MACHINE.link(copy)
    return os.path.isfile(path) and filecmp.cmp(path, copy, shallow=False)


def give_back(home: str, displaced: dict[str, str]) -> None:
    """The files that our packages had overwritten, where their names are free again."""
    root = os.path.realpath(home)
    for name, place in displaced.items():
        if locate(root, place) == place and not os.path.lexists(f"{root}/{name}"):
            set_aside.move(root, place, name)
            set_aside.tidy(root, place)


def sync_packages(home: str, packages: Collection[Package]) -> None:
    """The tools sync nothing."""
    names = {*_files_of(packages), *(os.path.relpath(package.path, home) for package in packages), "conda-meta/history"}
    sync_files(f"{home}/{name}" for name in names)
    sync_names(home, names)
