"""A node's GPU settings before or after an upgrade, as the journal stores them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class GpuState:
    gpus: dict[str, dict[str, str]] = field(default_factory=dict)  # the requested settings only, by UUID
    request: dict[str, Any] | None = None  # of a state that the node has never been in. It may get a new driver first
    not_kept: dict[str, list[str]] = field(default_factory=dict)  # the settings that no boot brought back
    changes_mig: bool = False
    needs_reboot: bool = False  # as far as that shows beforehand
    rebooted_from: str = ""  # the boot in which a mode was found to wait for the next
