"""cuDNN libraries on disk."""

from __future__ import annotations

import glob
import os
import re

from .._catalog.packages import cudnn_runtime
from .._version import agree, major
from .machine import Machine
from .model import Cudnn, Package, Toolkit
from .prefix_records import CUDNN, read_installed


def packaged_cudnn(packages: tuple[Package, ...]) -> list[tuple[str, int]]:
    return [found for row in packages if "cudnn" in row.name and (found := cudnn_runtime(row.name, row.version))]


def read_cudnn(machine: Machine, packages: tuple[Package, ...], toolkits: tuple[Toolkit, ...]) -> tuple[Cudnn, ...]:
    packaged = packaged_cudnn(packages)
    copies = []
    for path, version in _libraries(machine, "/usr/lib/*-linux-gnu") | _libraries(machine, "/usr/lib64"):
        cuda_major = next((cuda for release, cuda in packaged if agree(release, version)), None)
        copies.append(Cudnn(version, path, cuda_major, "package" if cuda_major else None))
    for toolkit in toolkits:
        if ours := read_installed(machine, toolkit.path, CUDNN):
            copies.append(Cudnn(ours.version, f"{toolkit.path}/lib64", ours.cuda_major, ours.method))
            continue
        for path, version in _libraries(machine, glob.escape(toolkit.path) + "/lib64"):
            copies.append(Cudnn(version, path, major(toolkit.version) if toolkit.version else None, "archive"))
    return tuple(sorted(copies, key=lambda copy: (copy.path, copy.version or "")))


def _libraries(machine: Machine, directory: str) -> set[tuple[str, str]]:
    return {
        (os.path.dirname(path), found.group(1))
        for path in machine.glob(f"{directory}/libcudnn.so.*")
        if (found := re.search(r"\.so\.([0-9]+\.[0-9]+\.[0-9]+)$", path))
    }
