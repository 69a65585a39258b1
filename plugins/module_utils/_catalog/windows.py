"""What differs on Windows: the numbers of its drivers, and NVIDIA's zips.

Sources, read 2026-12: the CUDA release notes, cuDNN's support matrix and the redistributable manifests.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._version import major, numbers
from .catalog import Catalog
from .releases import CudaSeries
from .systems import OTHER

PLATFORM = "windows-x86_64"  # in the manifests
DEMO_SUITE = "cuda_demo_suite"  # up to CUDA 12.9
ONLY_ON_WINDOWS = (DEMO_SUITE, "visual_studio_integration")

# Like any system without packages, and with no driver branch that the planner could take for granted.
WINDOWS = replace(OTHER, first_branch=10_000)

# The driver of each series' first release. From CUDA 13 on NVIDIA names only the branch.
# fmt: off
_DRIVERS = {
    "9.0": "385.54", "9.1": "391.29", "9.2": "397.44", "10.0": "411.31", "10.1": "418.96", "10.2": "441.22",
    "11.0": "451.48", "11.1": "456.38", "11.2": "460.82", "11.3": "465.89", "11.4": "471.11", "11.5": "496.04",
    "11.6": "511.23", "11.7": "516.01", "11.8": "520.06", "12.0": "527.41", "12.1": "531.14", "12.2": "536.25",
    "12.3": "545.84", "12.4": "551.61", "12.5": "555.85", "12.6": "560.76", "12.8": "570.65", "12.9": "576.02",
}
# fmt: on
_LEAST_DRIVERS = {11: "452.39", 12: "527.41", 13: "580"}


@dataclass(frozen=True)
class _WindowsSeries(CudaSeries):
    @property
    def least_driver(self) -> str:
        return _LEAST_DRIVERS.get(major(self.version), self.driver)


def for_windows(catalog: Catalog) -> Catalog:
    rows = (_WindowsSeries(row.version, _DRIVERS.get(row.version, str(major(row.driver)))) for row in catalog.toolkits)
    return replace(catalog, toolkits=tuple(rows))


def driver_version(file_version: str) -> str | None:
    """32.0.15.6094 -> 560.94"""
    parts = numbers(file_version)
    digits = f"{parts[2] % 10}{parts[3]:04}" if len(parts) == 4 else ""
    return f"{digits[:-2]}.{digits[-2:]}" if digits else None


def needs_zlib(cudnn: str) -> bool:
    """These load zlibwapi.dll, which NVIDIA does not ship with them."""
    return (8, 3) <= numbers(cudnn) < (8, 9, 4)


def cudnn_parts(cudnn_major: int) -> list[str]:
    """The DLLs without which cudnn64_N.dll loads, and computes nothing."""
    parts = {8: "ops_infer cnn_infer", 9: "graph ops heuristic engines_precompiled engines_runtime_compiled"}
    return [f"cudnn_{part}64_{cudnn_major}.dll" for part in parts.get(cudnn_major, "").split()]
