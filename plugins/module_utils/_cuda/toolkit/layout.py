"""Joins a toolkit's parts into one tree.

The tree is the same from archives and from any runfile, so that a cuDNN in it outlives a change of method:
include and lib64 are directories, and lib and targets/*/ lead to them.
"""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
import stat

from ..._catalog.redistributables import PROFILERS, TARGETS
from ..._download.unpack import require_architecture
from ..._version import numbers

_SHARED_LIBRARY = re.compile(r"lib(64)?/[^/]+\.so(\.[0-9]+)+")
_NOTICES = ("LICENSE", "LICENSE.txt", "EULA.txt")


def runs_programs(path: str) -> bool:
    """Whether a part's file belongs to the runtime."""
    return path in _NOTICES or bool(_SHARED_LIBRARY.fullmatch(path))


def add_part(part: str, name: str, staged: str, *, whole: bool = True) -> None:
    """Moves the files of one unpacked part to their places."""
    if name in PROFILERS:
        _merge(part, f"{staged}/{name}")
        return
    _flatten(part)
    for notice in _NOTICES:
        _merge(f"{part}/{notice}", f"{staged}/share/licenses/{name}/{notice}")
    if whole:
        _merge(part, staged)
        return
    for path in glob.glob(f"{glob.escape(part)}/lib64/*"):
        if runs_programs(place := os.path.relpath(path, part)):
            _merge(path, f"{staged}/{place}")


def _is_directory(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _flatten(part: str) -> None:
    for name in ("include", "lib", "lib64", "res"):
        if os.path.islink(f"{part}/{name}"):
            os.unlink(f"{part}/{name}")
    _merge(f"{part}/lib", f"{part}/lib64")
    if _is_directory(f"{part}/targets"):
        for target in filter(_is_directory, glob.glob(f"{glob.escape(part)}/targets/*")):
            for name in os.listdir(target):
                _merge(f"{target}/{name}", f"{part}/{'lib64' if name == 'lib' else name}")
        shutil.rmtree(f"{part}/targets")


def _merge(source: str, target: str) -> None:
    """Uses the source up. Of two files with one name the first stays, and no link is ever followed."""
    if not os.path.lexists(source):
        return
    if not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(source, target)
    elif not _is_directory(source):
        os.unlink(source)
    elif _is_directory(target):
        for name in os.listdir(source):
            _merge(f"{source}/{name}", f"{target}/{name}")
        os.rmdir(source)
    else:
        shutil.rmtree(source)


def finish(staged: str, home: str, release: str, architecture: str) -> None:
    """Checks the joined tree, and adds what NVIDIA's installers would."""
    for path in glob.glob(f"{glob.escape(staged)}/lib64/libcudart.so.*"):
        if not os.path.islink(path):
            require_architecture(path, architecture)
    _link("lib64", f"{staged}/lib")
    target = f"{staged}/targets/{TARGETS[architecture]}"
    _link("../../lib64", f"{target}/lib")
    if os.path.isdir(f"{staged}/include"):
        _link("../../include", f"{target}/include")
    _link_tools(staged)
    _point_pkg_config(staged, home)
    _write_version(staged, release)
    open_to_all(staged)


def _link(text: str, path: str) -> None:
    if not os.path.lexists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(text, path)


def _link_tools(staged: str) -> None:
    for folder, program in {**PROFILERS, "compute-sanitizer": "compute-sanitizer"}.items():
        for depth in range(4):
            pattern = f"{glob.escape(staged)}/{folder}/{'*/' * depth}{program}"
            if found := sorted(filter(os.path.isfile, glob.glob(pattern))):
                _link(os.path.relpath(found[0], f"{staged}/bin"), f"{staged}/bin/{program}")
                break


def _point_pkg_config(staged: str, home: str) -> None:
    root = b"cudaroot=" + os.fsencode(home.replace(" ", "\\ "))
    for folder in ("pkg-config", "pkgconfig", "lib64/pkgconfig"):
        for path in glob.glob(f"{glob.escape(staged)}/{folder}/*.pc"):
            if not os.path.islink(path):
                with open(path, "rb") as file:
                    _replace(path, re.sub(rb"(?m)^cudaroot=.*", lambda __: root, file.read()))


def _write_version(staged: str, release: str) -> None:
    path = f"{staged}/version.json"
    # Build tools take a version.json as a sign of 11.1 or later.
    if not os.path.exists(path) and (numbers(release) >= (11, 1) or not os.path.exists(f"{staged}/version.txt")):
        _replace(path, json.dumps({"cuda": {"name": "CUDA SDK", "version": release}}, indent=3).encode() + b"\n")


def _replace(path: str, content: bytes) -> None:
    if os.path.lexists(path):
        os.unlink(path)  # it may be read-only
    with open(path, "xb") as file:
        file.write(content)


def open_to_all(top: str) -> None:
    """Readable by all and writable by the owner alone, whatever the umask and the vendor's modes."""
    with os.scandir(top) as entries:
        for entry in entries:
            mode = entry.stat(follow_symlinks=False).st_mode
            wanted = 0o755 if stat.S_ISDIR(mode) or mode & 0o100 else 0o644
            if not stat.S_ISLNK(mode) and stat.S_IMODE(mode) != wanted:
                os.chmod(entry.path, wanted)
            if stat.S_ISDIR(mode):
                open_to_all(entry.path)
