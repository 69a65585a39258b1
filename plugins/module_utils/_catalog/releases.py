"""Driver branches, CUDA Toolkit series and cuDNN releases, oldest first.

Sources, read 2026-12: NVIDIA's supported-drivers table, CUDA release notes, minor-version
compatibility guide, cuDNN support matrices, redistributable manifests, and the tags and driver
requirements of its container images.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from .._version import agree, numbers, series

FIRST_OPEN_BRANCH = 515
OPEN_BY_DEFAULT_FROM = 560
LAST_PROPRIETARY_BRANCH = 610


@dataclass(frozen=True)
class Branch:
    branch: int
    long_term: bool = False
    supported: bool = False  # as of this catalog; a plan never depends on today's date
    end_of_life: str | None = None  # where NVIDIA gave a month
    production: bool = False  # cuda-compat runs on these and on long-term branches


@dataclass(frozen=True)
class CudaSeries:
    version: str
    driver: str  # the oldest driver that runs all of it
    max_gcc: int | None = None
    compat_from: int | None = None  # the oldest branch that its cuda-compat package accepts
    image: str | None = None  # a tag of nvidia/cuda that is known to exist
    compat_also: tuple[int, ...] = ()  # new-feature branches that its cuda-compat accepts as well

    @property
    def least_driver(self) -> str:
        """The oldest that runs it, short of compiling newer PTX."""
        return MINOR_COMPATIBILITY_DRIVER.get(numbers(self.version)[0], self.driver)


@dataclass(frozen=True)
class CudnnRelease:
    version: str
    cuda_majors: tuple[int, ...]
    min_capability: str
    max_capability: str


BRANCHES = (
    Branch(470, long_term=True, end_of_life="2024-07"),
    Branch(495),
    Branch(510),
    Branch(515),
    Branch(520),
    Branch(525),
    Branch(530),
    Branch(535, long_term=True, end_of_life="2026-06"),
    Branch(545),
    Branch(550, production=True),
    Branch(555),
    Branch(560),
    Branch(565),
    Branch(570, production=True),
    Branch(575),
    Branch(580, long_term=True, supported=True, end_of_life="2028-06"),
    Branch(590),
    Branch(595, supported=True, end_of_life="2027-03", production=True),
    Branch(610, end_of_life="2026-08"),
    Branch(615),
    Branch(620, long_term=True, supported=True, end_of_life="2029-09"),
)

CUDA_SERIES = (
    CudaSeries("9.0", "384.81", 6),
    CudaSeries("9.1", "390.46", 6),
    CudaSeries("9.2", "396.26", 7),
    CudaSeries("10.0", "410.48", 7),
    CudaSeries("10.1", "418.39", 8),
    CudaSeries("10.2", "440.33", 8),
    CudaSeries("11.0", "450.51.05", 9),
    CudaSeries("11.1", "455.23", 10),
    CudaSeries("11.2", "460.27.03", 10),
    CudaSeries("11.3", "465.19.01", 10),
    CudaSeries("11.4", "470.42.01", 11),
    CudaSeries("11.5", "495.29.05", 11, 470),
    CudaSeries("11.6", "510.39.01", 11, 470),
    CudaSeries("11.7", "515.43.04", 11, 470, "11.7.1-cudnn8-runtime-ubuntu22.04"),
    CudaSeries("11.8", "520.61.05", 11, 470, "11.8.0-cudnn8-runtime-ubuntu22.04"),
    CudaSeries("12.0", "525.60.13", 12, 470),
    CudaSeries("12.1", "530.30.02", 12, 470, "12.1.1-cudnn8-runtime-ubuntu22.04"),
    CudaSeries("12.2", "535.54.03", 12, 470, "12.2.2-cudnn8-runtime-ubuntu22.04"),
    CudaSeries("12.3", "545.23.06", 12, 470, "12.3.2-cudnn9-runtime-ubuntu22.04"),
    CudaSeries("12.4", "550.54.14", 13, 470, "12.4.1-cudnn-runtime-ubuntu22.04"),
    CudaSeries("12.5", "555.42.02", 13, 470, "12.5.1-cudnn-runtime-ubuntu22.04"),
    CudaSeries("12.6", "560.28.03", 13, 470, "12.6.3-cudnn-runtime-ubuntu24.04"),
    CudaSeries("12.8", "570.26", 14, 470, "12.8.1-cudnn-runtime-ubuntu24.04"),
    CudaSeries("12.9", "575.51.03", 14, 535, "12.9.1-cudnn-runtime-ubuntu24.04"),
    CudaSeries("13.0", "580.65.06", 15, 535, "13.0.2-cudnn-runtime-ubuntu24.04", (565, 575)),
    CudaSeries("13.1", "590.44.01", 15, 535, "13.1.1-cudnn-runtime-ubuntu24.04"),
    CudaSeries("13.2", "595.45.04", 15, 535, "13.2.1-cudnn-runtime-ubuntu24.04"),
    CudaSeries("13.3", "610.43.02", 15, 580),
    CudaSeries("13.4", "615", 16, 580),
    CudaSeries("13.5", "620", None, 580),
)

# The oldest driver that runs any toolkit of a CUDA major, short of compiling newer PTX.
MINOR_COMPATIBILITY_DRIVER = {11: "450.80.02", 12: "525.60.13", 13: "580.65.06"}


def _cudnn(versions: str, cuda_majors: tuple[int, ...], lowest: str, highest: str) -> list[CudnnRelease]:
    return [CudnnRelease(version, cuda_majors, lowest, highest) for version in versions.split()]


CUDNN_RELEASES = (
    *_cudnn("7.0 7.1 7.2", (9,), "3.0", "7.0"),
    *_cudnn("7.3 7.4 7.5 7.6.5.32", (9, 10), "3.0", "7.5"),
    *_cudnn("8.0.5.39 8.1.1.33 8.2.4.15 8.3.3.40 8.4.0.27 8.5.0.96", (10, 11), "3.5", "8.9"),
    *_cudnn("8.6.0.163 8.7.0.84", (10, 11), "3.5", "9.0"),
    *_cudnn("8.8.1.3 8.9.7.29", (11, 12), "3.5", "9.0"),
    *_cudnn("9.0.0.312 9.1.1.17 9.2.1.18 9.3.0.75 9.4.0.58 9.5.1.17 9.6.0.74", (11, 12), "5.0", "9.0"),
    *_cudnn("9.7.1.26 9.8.0.87 9.9.0.52 9.10.2.21", (11, 12), "5.0", "12.0"),
    *_cudnn("9.11.1.4", (12,), "7.5", "12.0"),
    *_cudnn("9.12.0.46 9.13.1.26 9.14.0.64 9.15.1.9 9.16.0.29 9.17.1.4", (12, 13), "7.5", "12.0"),
    *_cudnn("9.18.1.3 9.19.1.2 9.20.0.48 9.21.1.3 9.22.0.52", (12, 13), "7.5", "12.0"),
    *_cudnn("9.23.2.1 9.24.1.1 9.25.1.1 9.26.1.1 9.27.0.42 9.28.1.4 9.29.0.40", (12, 13), "7.5", "12.1"),
)


@lru_cache(maxsize=4096)
def driver_reaches(driver: str, needed: str) -> bool:
    """Whether a driver is new enough. A bare branch stands for its newest release."""
    have = numbers(driver)
    return have >= numbers(needed)[: len(have)]


def cudnn_cuda_majors(version: str, releases: tuple[CudnnRelease, ...] = CUDNN_RELEASES) -> set[int]:
    """Those that it has a build for. A release that the catalog lacks is like the one before it."""
    rows = [row for row in releases if agree(series(row.version), version)]
    rows = rows or [row for row in releases if numbers(row.version) < numbers(version)][-1:]
    return {cuda_major for row in rows for cuda_major in row.cuda_majors}


def max_cuda_version(driver: str) -> str | None:
    return next((row.version for row in reversed(CUDA_SERIES) if driver_reaches(driver, row.driver)), None)
