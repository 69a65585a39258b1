"""The package manager of a system whose packages we do not manage. It has nothing, and refuses to get anything."""

from __future__ import annotations

from typing import NoReturn

from .._catalog.systems import SUPPORTED
from .._errors import Refusal


class NoPackages:
    hold_plugin = None

    def index(self, source: str | None) -> NoReturn:
        raise Refusal(
            "This needs packages, and on this system only toolkits and cuDNN from archives are installed.",
            f"Install it with the system's own package manager and leave it out here, or use {SUPPORTED}.",
        )

    def wait_for_locks(self) -> None:
        """It takes none."""

    def keep_index(self) -> bool:
        return False

    def requirements(self) -> dict[str, list[set[str]]]:
        return {}

    def held(self) -> set[str]:
        return set()
