"""The files of a driver that programs ask for by name, and the package that holds each.

Sources, read 2026-12: NVIDIA's driver installation guide; Ubuntu's, Debian's, negativo17's and RPM Fusion's packages.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from .systems import OperatingSystem

LIBCUDA, NVML = "libcuda.so.1", "libnvidia-ml.so.1"
PTX_COMPILER, NVVM = "libnvidia-ptxjitcompiler.so.1", "libnvidia-nvvm.so.4"
SMI = "nvidia-smi"
# Numba and others try these first, and Triton links with libcuda.so.
PLAIN_NAMES = {"libcuda.so": LIBCUDA, "libnvidia-ml.so": NVML}

_RENAMED_IN = 560  # the branch from which NVIDIA's packages for Debian and EL have today's names


def package_of(file: str, system: OperatingSystem, source: str, branch: int, installed: Collection[str]) -> str | None:
    """NVIDIA and the distributions each have several lines of packages. Those that are installed tell which."""
    rule = _FAMILIES.get(system.family)
    return rule(file, source, branch, " ".join(installed)) if rule else None


def _on_ubuntu(file: str, source: str, branch: int, installed: str) -> str:
    line = max(re.findall(f"-{branch}(?:-server)?", installed), key=len, default="")
    return f"nvidia-utils{line}" if file == SMI and line else f"libnvidia-compute{line}"


def _on_debian(file: str, source: str, branch: int, installed: str) -> str | None:
    line = max(re.findall(f"-tesla(?:-{branch})?", installed), key=len, default="")
    return {
        SMI: "nvidia-driver-cuda" if source == "nvidia" and branch >= _RENAMED_IN else f"nvidia{line}-smi",
        LIBCUDA: f"libnvidia{line}-cuda1" if line else "libcuda1",
        NVML: f"libnvidia{line}-ml1",
        PTX_COMPILER: f"libnvidia{line}-ptxjitcompiler1",
        NVVM: None if line else "libnvidia-nvvm4",
    }[file]


def _on_el(file: str, source: str, branch: int, installed: str) -> str:
    by_rpm_fusion = "xorg-x11-drv-nvidia" in installed
    if file == NVML and "nvidia-driver-common" in installed.split():
        return "nvidia-driver-common"
    if file == NVML and not by_rpm_fusion:
        return "libnvidia-ml" if branch >= _RENAMED_IN else "nvidia-driver-NVML"
    stem = "xorg-x11-drv-nvidia" if by_rpm_fusion else "nvidia-driver"
    return f"{stem}-cuda" if file == SMI else f"{stem}-cuda-libs"


_FAMILIES: dict[str, Callable[..., str | None]] = {"ubuntu": _on_ubuntu, "debian": _on_debian, "el": _on_el}
