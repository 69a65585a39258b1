"""Loads NCCL or one of its like, and asks for its version. None of these calls needs a GPU."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import CDLL, byref, c_int, c_size_t
from typing import Any

from .answer import JobError, serve

_MAJOR_MINOR_PATCH = (0, 1, 2)  # of CUDA's libraryPropertyType


def _split(number: int, for_major: int = 10000) -> list[int]:
    return [number // for_major, number % for_major // 100, number % 100]


def _asked(function: Any, *arguments: int) -> int:
    value = c_int()
    if status := function(*arguments, byref(value)):
        raise JobError(f"{function.__name__} gave the error {status}")
    return value.value


def _nccl(library: CDLL) -> list[int]:
    number = _asked(library.ncclGetVersion)
    return _split(number, 10000 if number >= 20900 else 1000)  # 2804 is 2.8.4


def _cutensor(library: CDLL) -> list[int]:
    library.cutensorGetVersion.restype = c_size_t
    return _split(library.cutensorGetVersion())


def _cusparselt(library: CDLL) -> list[int]:
    return [_asked(library.cusparseLtGetProperty, part) for part in _MAJOR_MINOR_PATCH]


def _nvshmem(library: CDLL) -> list[int]:
    parts = [c_int() for __ in _MAJOR_MINOR_PATCH]
    library.nvshmemx_vendor_get_version_info(*map(byref, parts))
    return [part.value for part in parts]


def _tensorrt(library: CDLL) -> list[int]:
    number = library.getInferLibVersion()
    return _split(number, 10000 if number >= 100000 else 1000)  # 8601 is 8.6.1


READERS: dict[str, Callable[[CDLL], list[int]]] = {
    "nccl": _nccl,
    "cutensor": _cutensor,
    "cusparselt": _cusparselt,
    "nvshmem": _nvshmem,
    "tensorrt": _tensorrt,
}


def version(name: str, path: str) -> dict[str, Any]:
    return {"version": ".".join(map(str, READERS[name](CDLL(path))))}


if __name__ == "__main__":
    serve(version)
