"""Python runs this at its start where the folder is on PYTHONPATH. It spoils one call on its way to the real driver."""

import ctypes
import os
import sys
import time


def spoil_kernel(ptx):
    """It then adds the index within the block, and not the whole one."""
    return ptx.replace(b"%r6, %r1, %r5;", b"%r6, %r1, %r4;")


def _wrong_kernel(call, module, ptx):
    return call(module, spoil_kernel(ptx))


def _changed_bit(call, target, source, size):
    status = call(target, source, size)
    ctypes.cast(target, ctypes.POINTER(ctypes.c_ubyte))[size // 2] ^= 0x10
    return status


_FAULTS = {
    "wrong_kernel": ("cuModuleLoadData", _wrong_kernel),
    "changed_bit": ("cuMemcpyDtoH_v2", _changed_bit),
    "failing_start": ("cuInit", lambda call, flags: 999),  # CUDA_ERROR_UNKNOWN
    "hang": ("cuInit", lambda call, flags: time.sleep(600)),
}
_FAULT = os.environ.get("PLANTED_FAULT")


class _Library(ctypes.CDLL):
    def __getattr__(self, name):
        function, (spoiled, fault) = super().__getattr__(name), _FAULTS[_FAULT]
        if name != spoiled:
            return function

        def planted(*arguments):
            function.argtypes, function.restype = planted.argtypes, planted.restype
            return fault(function, *arguments)

        setattr(self, name, planted)
        return planted


if _FAULT in _FAULTS:
    ctypes.CDLL = _Library
elif _FAULT == "no_gpu" and "compute" in sys.argv:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
