"""Starts CUDA, runs a kernel and times copies."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from ctypes import addressof, c_uint32, c_uint64, c_void_p, memmove, memset, sizeof, string_at
from typing import Any

from .answer import JobError, serve
from .libcuda import Cuda

# values[i] = values[i] * factor + i. The driver compiles it for the GPU at hand: PTX 6.0 is that of CUDA 9,
# and sm_30 is the first Kepler.
PTX = b"""\
.version 6.0
.target sm_30
.address_size 64

.visible .entry scale(.param .u64 values, .param .u32 factor)
{
    .reg .b32 %r<8>;
    .reg .b64 %rd<5>;

    ld.param.u64 %rd1, [values];
    ld.param.u32 %r1, [factor];
    mov.u32 %r2, %ctaid.x;
    mov.u32 %r3, %ntid.x;
    mov.u32 %r4, %tid.x;
    mad.lo.u32 %r5, %r2, %r3, %r4;
    cvta.to.global.u64 %rd2, %rd1;
    mul.wide.u32 %rd3, %r5, 4;
    add.u64 %rd4, %rd2, %rd3;
    ld.global.u32 %r6, [%rd4];
    mad.lo.u32 %r7, %r6, %r1, %r5;
    st.global.u32 [%rd4], %r7;
    ret;
}
"""
_BLOCKS, _THREADS = 256, 128
_FACTOR = 2654435761
_COPY_BYTES = 16 << 20
_LEAST_COPIES = 5
_LEAST_SECONDS = 0.05  # an idle PCIe link has to speed up first


def driver() -> dict[str, Any]:
    """Makes no context, so it is safe beside any job."""
    cuda = Cuda()
    version = cuda.get("cuDriverGetVersion")
    return {"cuda_version": f"{version // 1000}.{version % 1000 // 10}", "devices": cuda.get("cuDeviceGetCount")}


def kernel() -> dict[str, Any]:
    cuda = Cuda()
    device = cuda.enter_gpu()
    function = cuda.get("cuModuleGetFunction", cuda.get("cuModuleLoadData", PTX), b"scale")
    values = (c_uint32 * (_BLOCKS * _THREADS)).from_buffer_copy(os.urandom(4 * _BLOCKS * _THREADS))
    expected = [(value * _FACTOR + index) % 2**32 for index, value in enumerate(values)]

    address, factor = c_uint64(cuda.get("cuMemAlloc_v2", sizeof(values))), c_uint32(_FACTOR)
    parameters = (c_void_p * 2)(addressof(address), addressof(factor))
    cuda.call("cuMemcpyHtoD_v2", address, values, sizeof(values))
    cuda.call("cuLaunchKernel", function, _BLOCKS, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)
    cuda.call("cuCtxSynchronize")
    cuda.call("cuMemcpyDtoH_v2", values, address, sizeof(values))

    wrong = sum(got != wanted for got, wanted in zip(values, expected))
    if wrong:
        raise JobError(f"The kernel got {wrong} of {len(values)} values wrong")
    return cuda.describe(device)


def bandwidth(cpus: list[int], patience: float) -> dict[str, Any]:
    with contextlib.suppress(OSError):  # memory on the far socket would make a good GPU look slow
        os.sched_setaffinity(0, cpus)
    cuda = Cuda()
    device = cuda.enter_gpu()
    on_gpu, pinned = cuda.get("cuMemAlloc_v2", _COPY_BYTES), cuda.get("cuMemHostAlloc", _COPY_BYTES, 0)
    pattern = os.urandom(1 << 16) * (_COPY_BYTES >> 16)
    memmove(pinned, pattern, _COPY_BYTES)
    with _turn(patience):
        to_gpu = _best_rate(cuda, lambda: cuda.call("cuMemcpyHtoD_v2", on_gpu, pinned, _COPY_BYTES))
        memset(pinned, 0, _COPY_BYTES)
        from_gpu = _best_rate(cuda, lambda: cuda.call("cuMemcpyDtoH_v2", pinned, on_gpu, _COPY_BYTES))
    if string_at(pinned, _COPY_BYTES) != pattern:
        raise JobError("The data came back from the GPU changed")
    return {"name": cuda.describe(device)["name"], "to_gpu_gb_s": to_gpu, "from_gpu_gb_s": from_gpu}


@contextlib.contextmanager
def _turn(patience: float) -> Iterator[None]:
    """GPUs share PCIe switches, so one is timed at a time. One that hangs must not time out the others."""
    deadline = time.monotonic() + patience
    with open("copying.lock", "w") as lock:
        while time.monotonic() < deadline:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except OSError:
                time.sleep(0.01)
        yield


def _best_rate(cuda: Cuda, copy: Callable[[], None]) -> float:
    durations: list[float] = []
    while len(durations) < _LEAST_COPIES or sum(durations) < _LEAST_SECONDS:
        started = time.perf_counter()
        copy()
        cuda.call("cuCtxSynchronize")
        durations.append(time.perf_counter() - started)
    return round(_COPY_BYTES / min(durations) / 1e9, 2)


if __name__ == "__main__":
    serve(driver, kernel, bandwidth)
