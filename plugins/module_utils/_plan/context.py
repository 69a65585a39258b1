"""What every choice starts from, and where it leaves its reasons."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._catalog.catalog import Catalog
from .._catalog.systems import OperatingSystem
from .._probe.model import Host
from .hardware import Target
from .offer import ExpectedOffer, Offer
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
    def gpu_names(self) -> str:
        return " and ".join(target.name for target in self.targets)

    @property
    def system_name(self) -> str:
        return f"{self.host.system.distribution} {self.host.system.release}"
