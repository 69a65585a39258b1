"""Loads one copy of cuDNN."""

from __future__ import annotations

from ctypes import CDLL, POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from .answer import JobError, serve
from .libcuda import Cuda

# The result, then the arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cudnnGetVersion": (c_size_t,),
    "cudnnGetErrorString": (c_char_p, c_int),
    "cudnnCreate": (c_int, POINTER(c_void_p)),
}


def _call(library: CDLL, name: str, *arguments: Any) -> Any:
    function = getattr(library, name)
    function.restype, function.argtypes = SIGNATURES[name][0], SIGNATURES[name][1:]
    return function(*arguments)


def version(path: str) -> dict[str, Any]:
    number = _call(CDLL(path), "cudnnGetVersion")
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)  # 8907 is 8.9.7, and 91002 is 9.10.2
    return {"version": f"{major}.{rest // 100}.{rest % 100}"}


def handle(path: str) -> dict[str, Any]:
    Cuda().enter_gpu()  # cuDNN would hide CUDA's error behind one of its own
    library = CDLL(path)
    status = _call(library, "cudnnCreate", byref(c_void_p()))
    if status:
        raise JobError(f"cudnnCreate gave {_call(library, 'cudnnGetErrorString', status).decode()}")
    return {}


if __name__ == "__main__":
    serve(version, handle)
