"""The toolkits whose headers clash with a newer C library.

Sources, read 2026-12: NVIDIA/cuda-samples issue 378 and
ggml-org/llama.cpp issue 23205. glibc declares C23's new math functions as it gains them, in a form that
contradicts the declarations in older toolkits, and nvcc includes both in every CUDA source.
"""

from __future__ import annotations

from dataclasses import dataclass

from .._version import numbers


@dataclass(frozen=True)
class GlibcLimit:
    glibc: str  # from this release on,
    first_cuda: str  # nvcc works only from this series on
    function: str  # one that clashes, as the compiler's error names it


GLIBC_LIMITS = (GlibcLimit("2.41", "13.0", "cospi"), GlibcLimit("2.43", "13.2", "rsqrt"))


def glibc_limit(glibc: str | None, cuda: str | None) -> GlibcLimit | None:
    """The strictest limit that this toolkit breaks, if any."""
    if not glibc or not cuda:
        return None
    in_force = (limit for limit in reversed(GLIBC_LIMITS) if numbers(glibc) >= numbers(limit.glibc))
    return next((limit for limit in in_force if numbers(cuda)[:2] < numbers(limit.first_cuda)), None)
