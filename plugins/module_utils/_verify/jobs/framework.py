"""Runs in the user's interpreter, which may be as old as Python 3.7."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .answer import JobError, serve

_NUMBERS = [1.0, 2.0, 3.0]
_SUM_OF_SQUARES = 14.0


def installed(names: list[str]) -> dict[str, Any]:
    return {"names": [name for name in names if find_spec(name)]}


def load(name: str) -> dict[str, Any]:
    return {"version": str(import_module(name).__version__)}


def _torch(torch: Any) -> tuple[list[Any], Callable[[Any], Any]]:
    if not torch.version.cuda:
        raise JobError(f"torch {torch.__version__} is built without CUDA")
    torch.cuda.init()  # raises the cause, where is_available() only says no

    def square(index: int) -> Any:
        try:
            numbers = torch.tensor(_NUMBERS, device=f"cuda:{index}")
            return (numbers * numbers).sum().item()
        except RuntimeError as error:
            gpu = "sm_{}{}".format(*torch.cuda.get_device_capability(index))
            built = " ".join(torch.cuda.get_arch_list())
            raise JobError(f"The GPU is {gpu} and torch is built for {built}: {error}") from error

    return list(range(torch.cuda.device_count())), square


def _tensorflow(tf: Any) -> tuple[list[Any], Callable[[Any], Any]]:
    if not tf.test.is_built_with_cuda():
        raise JobError(f"tensorflow {tf.__version__} is built without CUDA")
    tf.config.set_soft_device_placement(False)  # or it would fall back to the CPU

    def square(index: int) -> Any:
        with tf.device(f"/GPU:{index}"):
            numbers = tf.constant(_NUMBERS)
            return tf.reduce_sum(numbers * numbers).numpy()

    return list(range(len(tf.config.list_physical_devices("GPU")))), square


def _jax(jax: Any) -> tuple[list[Any], Callable[[Any], Any]]:
    def square(device: Any) -> Any:
        numbers = jax.device_put(import_module("numpy").array(_NUMBERS, "float32"), device)
        return (numbers * numbers).sum()

    return jax.devices("gpu"), square


def compute(name: str, gpus: int) -> dict[str, Any]:
    """Only running a kernel shows that a build fits: a GPU can run code that no list of architectures names."""
    devices, square = {"torch": _torch, "tensorflow": _tensorflow, "jax": _jax}[name](import_module(name))
    if len(devices) != gpus:
        raise JobError(f"{name} sees {len(devices)} of {gpus} GPUs")
    for device in devices:
        result = float(square(device))
        if result != _SUM_OF_SQUARES:
            raise JobError(f"{name} computed {result} instead of {_SUM_OF_SQUARES} on GPU {device}")
    return {"gpus": gpus}


if __name__ == "__main__":
    serve(installed, load, compute)
