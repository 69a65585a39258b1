"""Makes the files of a package from the recipes in the data."""

from __future__ import annotations

import struct
import tempfile
from functools import cache
from pathlib import Path

from .. import bootstrap
from ..guest.kobuild import kernel_module
from ..system import run
from .spec import File, Link, Package

SONAME = b"N" * 48
VERSION_MARK = 0x1122334455667788


def shared_library(source: str, soname: str, *flags: str | Path) -> bytes:
    """From a C file of this folder. It names no libc, so that it loads with any host's."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "lib.so")
        options = ["-std=gnu11", "-O1", "-shared", "-fPIC", "-nostdlib", "-s", f"-Wl,-soname,{soname}"]
        run("gcc", *options, *flags, "-o", out, Path(__file__).with_name(source))
        return out.read_bytes()


@cache
def release(source: str, soname: str, version: str) -> bytes:
    """A library that tells this version."""
    major, minor, patch = (int(part) for part in version.split(".")[:3])
    return shared_library(source, soname, f"-DRELEASE={major * 10000 + minor * 100 + patch}")


class Payloads:
    def __init__(self, folders: dict[str, Path]) -> None:
        self._folders = folders
        # Name and number are patched in later.
        self._template = shared_library("library.c", SONAME.decode(), f"-DVERSION_NUMBER={VERSION_MARK}")
        self._libcuda = shared_library("libcuda.c", "libcuda.so.1")

    def make(self, package: Package) -> None:
        for path, recipe in package.recipes.items():
            kind, *words = recipe.split() or [""]
            if kind == "->":
                package.files[path] = Link(words[0])
            elif kind == "@library":
                package.files[path] = File(self._library(*words), 0o755)
            elif kind == "@release":
                package.files[path] = File(release(*words), 0o755)
            elif kind == "@libcuda":
                package.files[path] = File(self._libcuda, 0o755)
            elif kind == "@module":
                package.files[path] = File(kernel_module(*recipe.split(maxsplit=5)[1:]))
            elif kind == "@copy":
                folder = self._folders.get(words[0]) or bootstrap.debians()[words[0]]
                package.files.update(self._copy(path, folder / words[1]))
            elif kind == "@guest":
                script = f'#!/bin/sh\nexec /bin/sh /usr/lib/lab/guest/run.sh {" ".join(words)} "$@"\n'
                package.files[path] = File(script.encode(), 0o755)
            else:
                package.files[path] = File(recipe.encode(), 0o755 if kind.startswith("#!") else 0o644)

    def _library(self, soname: str, version: str = "0.0.0") -> bytes:
        major, minor, patch = (int(part) for part in version.split(".")[:3])
        number = major * (10000 if major >= 9 else 1000) + minor * 100 + patch
        named = self._template.replace(SONAME, soname.encode().ljust(len(SONAME), b"\0"))
        return named.replace(struct.pack("<Q", VERSION_MARK), struct.pack("<Q", number))

    @staticmethod
    def _copy(path: str, source: Path) -> dict[str, File]:
        files = [file for file in source.rglob("*") if file.is_file()] if source.is_dir() else [source]
        return {str(Path(path) / file.relative_to(source)): File(file, file.stat().st_mode & 0o777) for file in files}
