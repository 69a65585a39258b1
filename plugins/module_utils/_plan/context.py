"""What every choice starts from, and where it leaves its reasons."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

from .._catalog.catalog import Catalog
from .._catalog.releases import CudaSeries
from .._catalog.systems import OperatingSystem
from .._probe.model import Host
from .compatibility import compat_allowed, driver_objection, toolkit_objection
from .hardware import Target
from .offer import ExpectedOffer, Offer
from .typed import AUTO
from .wish import Wish


@dataclass(frozen=True)
class Context:
    host: Host
    wish: Wish
    catalog: Catalog
    system: OperatingSystem
    targets: tuple[Target, ...]
    offer: Offer
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def expected(self) -> ExpectedOffer:
        return ExpectedOffer(self.system, self.catalog)

    @property
    def platform(self) -> str:
        return (self.host.system.platform or "linux") if self.wish.platform == AUTO else self.wish.platform

    @property
    def quiet(self) -> Context:
        """For trying a choice out: it asks no index, and its reasons are dropped."""
        return replace(self, offer=self.expected, reasons=[], warnings=[])

    @cached_property
    def toolkits(self) -> list[CudaSeries]:
        """The series that these GPUs run, oldest first."""
        return [row for row in self.catalog.toolkits if not toolkit_objection(row.version, self.targets)]

    def compat_allowed(self, driver: str | None, toolkit: CudaSeries) -> bool:
        return driver is not None and compat_allowed(driver, toolkit, self.targets, self.catalog)

    def driver_objection(self, driver: str | None, toolkit: CudaSeries) -> str | None:
        if driver is None or (self.wish.compat and self.compat_allowed(driver, toolkit)):
            return None
        return driver_objection(driver, toolkit)

    @property
    def gpu_names(self) -> str:
        return " and ".join(target.name for target in self.targets)

    @property
    def system_name(self) -> str:
        return f"{self.host.system.distribution} {self.host.system.release}"
