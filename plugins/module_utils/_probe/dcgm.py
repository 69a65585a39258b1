"""DCGM and its exporter, as packages have installed them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import Any

from .._version import upstream
from .machine import Machine
from .model import Package
from .recorded import recorded_packages

STEM = "datacenter-gpu-manager"  # alone, it is the package of DCGM 3
CORE, EXPORTER = f"{STEM}-4-core", f"{STEM}-exporter"
DROP_IN = "/etc/systemd/system/nvidia-dcgm-exporter.service.d/50-gpufleet.conf"
LISTEN = "DCGM_EXPORTER_LISTEN"
UNITS = {CORE: "nvidia-dcgm.service", EXPORTER: "nvidia-dcgm-exporter.service"}


def _stopped(machine: Machine, packages: Collection[str]) -> list[str]:
    """systemd has a link for each unit that runs. Without that folder, nothing can be told."""
    units = [unit for name, unit in UNITS.items() if name in packages and machine.is_dir("/run/systemd/units")]
    return [unit for unit in units if not machine.is_link(f"/run/systemd/units/invocation:{unit}")]


def read_dcgm(machine: Machine, packages: Iterable[Package]) -> dict[str, Any]:
    have = {row.name: upstream(row.version) for row in packages if row.name.startswith(STEM)}
    majors = (re.fullmatch(rf"{STEM}-4-cuda([0-9]+)", name) for name in have)
    address = re.search(rf"^Environment={LISTEN}=(\S+)", machine.read(DROP_IN), re.MULTILINE) if have else None
    return {
        "version": have.get(CORE) or have.get(STEM),
        "cuda_majors": sorted(int(found[1]) for found in majors if found),
        "managed": bool(have) and CORE in recorded_packages(machine, only_roots=True),
        "stopped": _stopped(machine, have),
        "exporter_version": have.get(EXPORTER),
        "exporter_address": address[1] if address else None,
    }
