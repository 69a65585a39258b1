"""A small job. It runs a kernel again and again until its input ends, and then checks what they computed."""

from __future__ import annotations

import os
import select
import sys
from contextlib import suppress
from ctypes import addressof, c_uint32, c_uint64, c_void_p, sizeof

from plugins.module_utils._verify.jobs.gpu import PTX
from plugins.module_utils._verify.jobs.libcuda import Cuda

_MEMORY = 320 << 20  # in a container, only its memory shows a job
_THREADS = 128


def main(device: str) -> int:
    with suppress(OSError):  # NVIDIA's libcuda opens it too, and the lab's does not
        os.open(device, os.O_RDONLY)
    cuda = Cuda()
    cuda.enter_gpu()
    function = cuda.get("cuModuleGetFunction", cuda.get("cuModuleLoadData", PTX), b"scale")
    values, address, factor = (c_uint32 * _THREADS)(), c_uint64(cuda.get("cuMemAlloc_v2", _MEMORY)), c_uint32(1)
    parameters = (c_void_p * 2)(addressof(address), addressof(factor))
    cuda.call("cuMemcpyHtoD_v2", address, values, sizeof(values))
    print("started", flush=True)
    rounds = 0
    while not (rounds and select.select([sys.stdin], [], [], 0.02)[0]):
        cuda.call("cuLaunchKernel", function, 1, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)
        cuda.call("cuCtxSynchronize")
        rounds += 1
    cuda.call("cuMemcpyDtoH_v2", values, address, sizeof(values))
    is_right = list(values) == [index * rounds for index in range(_THREADS)]  # each round adds the index
    print(f"It ran {rounds} kernels, and its result is {'right' if is_right else 'wrong'}.")
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
