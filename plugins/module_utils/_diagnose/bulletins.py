"""The security bulletins that a host is open to. They are no problems: an exposed host still works."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._catalog.bulletins import CONTAINER_TOOLKIT, DRIVER, Bulletin, open_bulletins
from .._version import numbers


def judged_versions(facts: Mapping[str, Any]) -> dict[str, str | None]:
    """By product, from the facts. Empty where it is not installed, and None where the bulletins cannot tell."""
    driver = facts["driver"]
    # Jetson Linux, Windows and the vGPU manager number their releases differently.
    has_own_numbers = (facts.get("host") or {}).get("platform") in ("jetson", "wsl2", "windows") or any(
        gpu.get("virtualization") == "vgpu_host" for gpu in facts["gpus"]
    )
    versions = {
        DRIVER: None if has_own_numbers else str(driver.get("loaded_version") or driver.get("installed_version") or ""),
        CONTAINER_TOOLKIT: str((facts.get(CONTAINER_TOOLKIT) or {}).get("version") or ""),
    }
    return {product: None if text and not numbers(text) else text for product, text in versions.items()}


def add_bulletins(facts: dict[str, Any], bulletins: Sequence[Bulletin]) -> None:
    for product, version in judged_versions(facts).items():
        found = open_bulletins(bulletins, product, version) if version else []
        facts[product]["bulletins"] = None if version is None else _as_facts(found, version)


def _as_facts(bulletins: Iterable[Bulletin], version: str) -> list[dict[str, Any]]:
    return [{"id": row.id, "date": row.date, "cvss": row.cvss, "fixed_in": row.fix_for(version)} for row in bulletins]
