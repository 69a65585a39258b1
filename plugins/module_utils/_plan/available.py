"""What the repositories have: as the catalog expects it, or as a package index says."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from .._catalog.catalog import Catalog
from .._catalog.systems import OperatingSystem
from .._version import agree, numbers, series

NVSWITCH = "nvswitch"
NVLINK5 = "nvlink5"  # from B200 on, the switches are managed over InfiniBand


@dataclass(frozen=True)
class DriverKind:
    """All that a repository has to carry at one version."""

    source: str
    branch: int
    kernel_modules: str
    compute_only: bool = False
    prebuilt: bool = False
    fabric: str | None = None


class AvailableVersions(Protocol):
    @property
    def certain(self) -> bool:
        """False where it is only an expectation."""

    def driver_versions(self, kind: DriverKind) -> list[str]: ...

    def toolkit_versions(self) -> list[str]: ...

    def cudnn_versions(self, cuda_major: int) -> list[str]: ...


@dataclass(frozen=True)
class CatalogVersions:
    """A bare branch or series here stands for all of its releases."""

    system: OperatingSystem
    catalog: Catalog
    certain: bool = False

    def driver_versions(self, kind: DriverKind) -> list[str]:
        system, branch = self.system, kind.branch
        there = branch >= system.first_branch if kind.source == "nvidia" else branch in system.distro_branches
        return [str(branch)] if there else []

    def toolkit_versions(self) -> list[str]:
        return [row.version for row in self.catalog.toolkits if numbers(row.version) >= numbers(self.system.first_cuda)]

    def cudnn_versions(self, cuda_major: int) -> list[str]:
        return [
            version
            for row in self.catalog.cudnn
            if cuda_major in row.cuda_majors and numbers(row.version) >= numbers(self.system.first_cudnn)
            for version in (series(row.version), row.version)
        ]


def newest_match(offered: Iterable[str], wanted: str) -> str | None:
    """The newest offered release of `wanted`, as exactly as it is known."""
    newest = max((version for version in offered if agree(version, wanted)), key=numbers, default=None)
    return newest and max(newest, wanted, key=lambda version: len(numbers(version)))


def listing(versions: Iterable[str]) -> str:
    return ", ".join(sorted(set(versions), key=numbers)[-12:])
