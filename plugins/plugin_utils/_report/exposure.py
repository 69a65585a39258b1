"""Which security bulletins a host is open to, by today's catalog: cached facts can be older than a bulletin."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from ...module_utils._catalog.bulletins import CONTAINER_TOOLKIT, DRIVER, open_bulletins, smallest_fix
from ...module_utils._catalog.catalog import Catalog
from ...module_utils._catalog.gpus import last_branch_of
from ...module_utils._diagnose.bulletins import judged_versions
from ...module_utils._version import numbers


@dataclass(frozen=True)
class Exposure:
    product: str
    version: str
    cvss: float  # the highest
    bulletins: tuple[str, ...]
    move_to: str | None  # the smallest move that fixes all that can be fixed
    unfixed: tuple[str, ...]  # the bulletins that no release fixes for this host

    @property
    def subject(self) -> str:
        return f"{self.product.replace('_', ' ').capitalize()} {self.version}"

    @property
    def fix(self) -> str:
        move = [f"Move to {self.move_to}."] if self.move_to else []
        rest = [f"No release for these hosts fixes {', '.join(self.unfixed)}."] if self.unfixed else []
        return " ".join(move + rest)


def why_not_judged(facts: Mapping[str, Any]) -> str:
    """Empty where the bulletins tell of all that the host has."""
    if CONTAINER_TOOLKIT not in facts:
        return "their facts are from an earlier release, and lack the container toolkit"
    return "their driver's release has other numbers" if None in judged_versions(facts).values() else ""


class ExposureFinder:
    """Works out each version once, however many hosts have it."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._exposure = cache(self._work_out)

    def find(self, facts: Mapping[str, Any]) -> tuple[Exposure, ...]:
        devices = frozenset(str(gpu.get("pci_device_id")) for gpu in facts["gpus"])
        found = (
            self._exposure(product, version, str(facts[product].get("installed_version") or ""), devices)
            for product, version in judged_versions(facts).items()
            if version
        )
        return tuple(filter(None, found))

    def _work_out(self, product: str, version: str, installed: str, devices: frozenset[str]) -> Exposure | None:
        bulletins = self._catalog.bulletins
        found = open_bulletins(bulletins, product, version)
        if not found:
            return None
        last_branch = last_branch_of(devices, self._catalog.gpus) if product == DRIVER else None
        target = smallest_fix(bulletins, product, max(version, installed, key=numbers), last_branch)
        return Exposure(
            product,
            version,
            cvss=max(row.cvss for row in found),
            bulletins=tuple(row.id for row in found),
            move_to=None if target == version else target,
            unfixed=tuple(row.id for row in open_bulletins(bulletins, product, target)),
        )
