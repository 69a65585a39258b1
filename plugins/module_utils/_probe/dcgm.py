"""DCGM and its exporter, as packages have installed them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from .._version import upstream
from .machine import Machine
from .model import Package
from .recorded import recorded_packages

STEM = "datacenter-gpu-manager"  # alone, it is the package of DCGM 3
CORE, EXPORTER = f"{STEM}-4-core", f"{STEM}-exporter"
DROP_IN = "/etc/systemd/system/nvidia-dcgm-exporter.service.d/50-gpufleet.conf"
LISTEN = "DCGM_EXPORTER_LISTEN"


def read_dcgm(machine: Machine, packages: Iterable[Package]) -> dict[str, Any]:
    have = {row.name: upstream(row.version) for row in packages if row.name.startswith(STEM)}
    majors = (re.fullmatch(rf"{STEM}-4-cuda([0-9]+)", name) for name in have)
    address = re.search(rf"^Environment={LISTEN}=(\S+)", machine.read(DROP_IN), re.MULTILINE) if have else None
    return {
        "version": have.get(CORE) or have.get(STEM),
        "cuda_majors": sorted(int(found[1]) for found in majors if found),
        "managed": bool(have) and CORE in recorded_packages(machine, only_roots=True),
        "exporter_version": have.get(EXPORTER),
        "exporter_address": address[1] if address else None,
    }
