"""The libraries that go with a toolkit, beside cuDNN.

Sources, read 2026-12: NVIDIA's wheels and redistributable manifests; package lists of its CUDA repository.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from .._version import upstream


class Library(NamedTuple):
    """In a package's name, {major} is the library's major, {cuda} is CUDA's, and {dev} is dev or devel."""

    name: str
    title: str
    stem: str  # of the file that programs load
    majors: tuple[int, ...]
    runtime: str  # the package that has that file
    packages: tuple[str, ...]  # that are installed with it, where the repository has them
    companions: tuple[str, ...] = ()  # that must have its version if they are installed, or come as dependencies
    rpm_runtime: str | None = None  # where that has another name
    folder: str | None = None  # where its packages put it, below the system's libraries and above CUDA's major
    manifest_key: str | None = None  # None: NVIDIA publishes no manifest that we know
    manifests: tuple[str, ...] = ()  # those known to exist and to have a build for each CUDA major, newest first

    @property
    def has_cuda_in_version(self) -> bool:
        """As in 2.28.3-1+cuda13.0. Its builds then have one package name, and a host can have only one."""
        return "{cuda}" not in self.runtime


_TENSORRT_PARTS = (
    *(f"libnvinfer-{part}{{major}}" for part in ("lean", "dispatch", "vc-plugin", "win-builder-resource")),
    *(f"libnvinfer-{part}-{{dev}}" for part in ("lean", "dispatch", "vc-plugin", "headers", "safe-headers")),
    *(f"libnvinfer-headers-{part}-{{dev}}" for part in ("plugin", "python-plugin")),
    *(f"python3-libnvinfer{part}" for part in ("", "-lean", "-dispatch", "-{dev}")),
    *("tensorrt", "tensorrt-libs", "tensorrt-{dev}", "libnvinfer-samples"),
)
_ROWS = (
    Library(
        "nccl",
        "NCCL",
        "libnccl",
        (2,),
        "libnccl{major}",
        ("libnccl-{dev}",),
        companions=("libnccl-static",),
        rpm_runtime="libnccl",
    ),
    Library(
        "cutensor",
        "cuTENSOR",
        "libcutensor",
        (2,),
        "libcutensor{major}-cuda-{cuda}",
        ("libcutensor{major}-{dev}-cuda-{cuda}",),
        companions=("libcutensor{major}-static-cuda-{cuda}", "cutensor-cuda-{cuda}"),
        folder="libcutensor",
        manifest_key="libcutensor",
        manifests=("2.8.1", "2.6.0", "2.5.0", "2.4.1", "2.3.1"),
    ),
    Library(
        "cusparselt",
        "cuSPARSELt",
        "libcusparseLt",
        (0,),
        "libcusparselt{major}-cuda-{cuda}",
        ("libcusparselt{major}-{dev}-cuda-{cuda}",),
        companions=("libcusparselt{major}-static-cuda-{cuda}", "cusparselt-cuda-{cuda}"),
        folder="libcusparseLt",
        manifest_key="libcusparse_lt",
        manifests=("0.9.1", "0.8.1"),
    ),
    Library(
        "nvshmem",
        "NVSHMEM",
        "libnvshmem_host",
        (3,),
        "libnvshmem{major}-cuda-{cuda}",
        ("libnvshmem{major}-{dev}-cuda-{cuda}", "libnvshmem{major}-static-cuda-{cuda}"),  # kernels link the static one
        companions=("nvshmem-cuda-{cuda}",),
        folder="nvshmem",
        manifest_key="libnvshmem",
        manifests=("3.7.2", "3.4.5", "3.3.24", "3.2.5"),
    ),
    Library(
        "tensorrt",
        "TensorRT",
        "libnvinfer",
        (11, 10),
        "libnvinfer{major}",
        (
            *("libnvinfer-plugin{major}", "libnvonnxparsers{major}", "libnvinfer-bin"),
            *("libnvinfer-{dev}", "libnvinfer-plugin-{dev}", "libnvonnxparsers-{dev}"),
        ),
        companions=_TENSORRT_PARTS,
    ),
)
LIBRARIES = {row.name: row for row in _ROWS}
_NAME_STARTS = tuple(row.runtime.partition("{")[0] for row in _ROWS)


class PackagedLibrary(NamedTuple):
    library: Library
    version: str
    cuda: str | None  # the major or the series that it is built for. A distribution's own build does not tell
    package: str
    build: str  # the package's whole version


def packaged_library(name: str, build: str) -> PackagedLibrary | None:
    """For a package that is a library's runtime."""
    for row in _ROWS if name.startswith(_NAME_STARTS) else ():
        found = re.fullmatch(row.runtime.format(major="[0-9]+", cuda="(?P<cuda>[0-9]+)"), name)
        if found or name == row.rpm_runtime:
            built_for = re.search(r"cuda(?P<cuda>[0-9]+(\.[0-9]+)?)", build) if row.has_cuda_in_version else found
            return PackagedLibrary(row, upstream(build), built_for["cuda"] if built_for else None, name, build)
    return None
