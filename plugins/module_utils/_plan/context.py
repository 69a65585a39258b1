"""What every choice starts from, and where it leaves its reasons."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

from .._catalog.catalog import Catalog
from .._catalog.glibc import glibc_limit
from .._catalog.releases import CudaSeries
from .._catalog.systems import OperatingSystem
from .._options.parsing import AUTO
from .._options.requested_stack import RequestedStack, RequestedToolkit
from .._probe.model import Host
from .._version import agree
from .available import AvailableVersions, CatalogVersions
from .compatibility import compat_allowed, driver_objection, toolkit_objection
from .glibc import UNAFFECTED_METHODS, glibc_cause
from .hardware import Target


@dataclass(frozen=True)
class Context:
    host: Host
    requested: RequestedStack
    catalog: Catalog
    system: OperatingSystem
    targets: tuple[Target, ...]
    available: AvailableVersions
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    expectations: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def expected(self) -> CatalogVersions:
        return CatalogVersions(self.system, self.catalog)

    @property
    def platform(self) -> str:
        return (self.host.system.platform or "linux") if self.requested.platform == AUTO else self.requested.platform

    @property
    def quiet(self) -> Context:
        """For trying a choice out: it asks no index, and its reasons are dropped."""
        return replace(self, available=self.expected, reasons=[], warnings=[], expectations={})

    def expect(self, component: str, version: str, reason: str) -> None:
        """Gives a reason that the installer replaces if NVIDIA's server leads elsewhere."""
        self.reasons.append(reason)
        self.expectations[reason] = component, version

    @cached_property
    def toolkits(self) -> list[CudaSeries]:
        """The series that these GPUs run, oldest first."""
        return [row for row in self.catalog.toolkits if not toolkit_objection(row.version, self.targets)]

    def glibc_objection(self, wanted: RequestedToolkit, version: str) -> str | None:
        """Only for an entry that brings nvcc."""
        glibc, placement = self.host.system.glibc or self.system.glibc, wanted.placement
        limit = glibc_limit(glibc, version)
        if not limit or placement.method in UNAFFECTED_METHODS:
            return None
        if {"full", "compiler"}.isdisjoint(placement.components or self.requested.toolkit_components):
            return None
        return f"The nvcc of CUDA {version} {glibc_cause(glibc, limit)}."

    def compiling(self, wanted: RequestedToolkit) -> list[CudaSeries]:
        """Those of `toolkits` that glibc lets this entry install."""
        return [row for row in self.toolkits if not self.glibc_objection(wanted, row.version)]

    def can_have(self, wanted: RequestedToolkit, row: CudaSeries) -> bool:
        """What is installed stays, whatever glibc makes of it."""
        installed = (toolkit.version for toolkit in self.host.toolkits if toolkit.nvcc and toolkit.version)
        return not self.glibc_objection(wanted, row.version) or any(agree(row.version, have) for have in installed)

    def compat_allowed(self, driver: str | None, toolkit: CudaSeries) -> bool:
        return driver is not None and compat_allowed(driver, toolkit, self.targets, self.catalog)

    def driver_objection(self, driver: str | None, toolkit: CudaSeries) -> str | None:
        if driver is None or (self.requested.compat and self.compat_allowed(driver, toolkit)):
            return None
        return driver_objection(driver, toolkit)

    @property
    def gpu_names(self) -> str:
        return " and ".join(target.name for target in self.targets)

    @property
    def system_name(self) -> str:
        return f"{self.host.system.distribution or 'this system'} {self.host.system.release or ''}".strip()

    @property
    def without_packages(self) -> str:
        return f"{self.system_name} is not supported for packages"
