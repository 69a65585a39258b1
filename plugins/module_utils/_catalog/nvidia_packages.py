"""Which installed packages are part of some driver, CUDA, cuDNN or container toolkit.

By name, and narrowly: NVIDIA also makes network drivers, and distributions have kernels and firmware in its name.
"""

from __future__ import annotations

import re

from .packages import is_driver_package, is_prebuilt_module

_LIBRARIES = "cublas|cufft|cufile|curand|cusolver|cusparse|npp|nvjitlink|nvjpeg|nvfatbin|nvvm|nvptxcompiler"
_NAMES = re.compile(
    r"cuda(-.+)?|(lib)?cudnn.*|nvidia-cudnn|nvidia-driver-(pinning|local-repo)-.+|nsight-(compute|systems).*"
    rf"|(lib({_LIBRARIES})(-dev|-devel)?|gds-tools|nvidia-gds)-[0-9]+-[0-9]+|nvidia-(gds|fs|fs-dkms)|nvlsm"
    # Debian's and Ubuntu's own toolkit
    r"|nvidia-cuda-.+|nvidia-(visual-)?profiler|libnvtoolsext1"
    rf"|lib({_LIBRARIES}|cudart|cupti|cuinj64-|accinj64-|nvblas|nvrtc)(lt|w|mg|-builtins|i[a-z]*|c|s)?[0-9.]+"
    r"|(lib)?nvidia-container.*|nvidia-docker2"
)
# nouveau and nova load this one.
_DISTRIBUTIONS_OWN = re.compile(r"firmware-nvidia-graphics|nvidia-gpu-firmware")


def is_part_of_driver(name: str, version: str) -> bool:
    if _DISTRIBUTIONS_OWN.fullmatch(name):
        return False
    companion = name.startswith(("linux-objects-nvidia-", "nvidia-driver-pinning-"))
    return companion or is_driver_package(name, version) or is_prebuilt_module(name)


def is_nvidia_package(name: str, version: str) -> bool:
    return is_part_of_driver(name, version) or bool(_NAMES.fullmatch(name))
