"""What to say where the host's C library is too new for a toolkit's nvcc."""

from __future__ import annotations

from collections.abc import Collection

from .._catalog.glibc import GlibcLimit
from .._catalog.gpus import GENERATIONS
from .._catalog.releases import CUDA_SERIES
from .._version import major, numbers

# Debian patches its toolkit's headers, and conda's compiler has a C library of its own.
UNAFFECTED_METHODS = ("distro", "conda")
WITHOUT_HOST_HEADERS = (
    "Set cuda_toolkit_components: [runtime] for the libraries alone, or compile in a container or with a toolkit"
    " of `method: conda`."
)


def glibc_cause(glibc: str | None, limit: GlibcLimit) -> str:
    version = glibc or f"{limit.glibc} or later"
    return f"compiles nothing with glibc {version}, which needs CUDA {limit.first_cuda} or later"


def glibc_fix(limit: GlibcLimit, capabilities: Collection[str | None]) -> str:
    """For a toolkit that is installed."""
    ends = (row.last_cuda for row in GENERATIONS if row.capability in capabilities and row.last_cuda)
    last = min(ends, key=numbers, default=None)
    removal = "Remove this toolkit (cuda_toolkit_state: absent, if this collection installed it)."
    if last and numbers(last) < numbers(limit.first_cuda):
        return f"These GPUs end at CUDA {last}, so no toolkit compiles here. {removal} Then s{WITHOUT_HOST_HEADERS[1:]}"
    driver = next(major(row.driver) for row in CUDA_SERIES if row.version == limit.first_cuda)
    return (
        f'Run gpufleet.nvidia.provision with cuda_toolkit_version: ["{limit.first_cuda}"] or later, on driver {driver}'
        f" or later. {removal}"
    )
