"""The toolkit's parts, by the names that NVIDIA's manifests and the folders in a runfile give them.

Source: the redistributable manifests of 11.8.0, 12.4.1, 12.9.1, 13.0.2 and 13.5.0. A release has only some of
these names. They are allow-lists, since a manifest also holds the driver and what goes with it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

MANIFESTS = "compute/cuda/redist"
OLDEST_MANIFEST = "11.4.2"  # the oldest that is known to exist
PLATFORMS = {"x86_64": "linux-x86_64", "aarch64": "linux-sbsa"}  # linux-aarch64 is for Jetson
TARGETS = {"x86_64": "x86_64-linux", "aarch64": "sbsa-linux"}

FULL, COMPILER, RUNTIME, DEVELOPMENT = "full", "compiler", "runtime", "development"

# Each has a top level of its own, with a program that belongs on PATH.
PROFILERS = {"nsight_compute": "ncu", "nsight_systems": "nsys"}

_BASE = {"cuda_cudart", "cuda_cccl", "cccl", "cuda_thrust", "cuda_crt", "cuda_culibos"}
_COMPILER = {"cuda_nvcc", "libnvvm", "libnvptxcompiler", "cuda_cuobjdump", "cuda_cuxxfilt", "cuda_nvprune"}
_MATH = {"libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse", "libnpp", "libnvjpeg"}
_LIBRARIES = _MATH | {"cuda_cudart", "cuda_nvrtc", "cuda_opencl", "libcufile", "libnvfatbin", "libnvjitlink"}
_HEADERS = {"cuda_profiler_api", "cuda_nvml_dev", "cuda_nvtx", "cuda_sandbox_dev"}
_TOOLS = {"cuda_ctadvisor", "cuda_cupti", "cuda_gdb", "cuda_memcheck", "cuda_nvprof", "cuda_sanitizer_api"}

_WHOLE = {
    RUNTIME: set(),
    COMPILER: _BASE | _COMPILER | {"cuda_nvdisasm"},  # cuobjdump calls it
    DEVELOPMENT: _BASE | _LIBRARIES | _HEADERS,
    FULL: _BASE | _COMPILER | _LIBRARIES | _HEADERS | _TOOLS | {"cuda_nvdisasm", "cuda_tileiras", *PROFILERS},
}


def implied(components: Iterable[str]) -> set[str]:
    found = set(components)
    if FULL in found:
        return {FULL, COMPILER, RUNTIME, DEVELOPMENT}
    return found | {RUNTIME} if DEVELOPMENT in found else found


def select(offered: Iterable[str], components: Collection[str]) -> dict[str, bool]:
    """The parts to take, each with whether all of it is wanted, or only its shared libraries."""
    whole = {name for component in components for name in _WHOLE[component]}
    wanted = whole | _LIBRARIES if RUNTIME in components else whole
    return {name: name in whole for name in sorted(offered) if name in wanted}


def essential(components: Iterable[str]) -> set[str]:
    """The parts that every release has, and without which these components would be hollow."""
    found = implied(components)
    return {"cuda_cudart", *(["cuda_nvcc"] if COMPILER in found else []), *(["libcublas"] if RUNTIME in found else [])}
