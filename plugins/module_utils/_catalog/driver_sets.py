"""Which packages make a driver. NVIDIA renames them every other branch, so these are proposals for the index.

Sources, read 2026-12: NVIDIA's driver installation and Fabric Manager guides and its driver container's scripts;
Ubuntu's and Debian's indexes.
"""

from __future__ import annotations

from collections.abc import Iterable

from .systems import OperatingSystem

# For each family, source and flavour: sets of packages, of which the first that the index has whole is taken.
# Each names the kernel module package too, so that the resolver cannot pick the other flavour.
_FULL = {
    ("ubuntu", "nvidia", "open"): (
        "nvidia-open-{branch} nvidia-dkms-{branch}-open",
        "nvidia-open nvidia-dkms-open",
        "nvidia-driver-{branch}-open nvidia-dkms-{branch}-open",
    ),
    ("ubuntu", "nvidia", "proprietary"): ("cuda-drivers-{branch} nvidia-dkms-{branch}", "cuda-drivers nvidia-dkms"),
    ("ubuntu", "distro", "open"): ("nvidia-driver-{branch}-server-open nvidia-dkms-{branch}-server-open",),
    ("ubuntu", "distro", "proprietary"): ("nvidia-driver-{branch}-server nvidia-dkms-{branch}-server",),
    ("debian", "nvidia", "open"): (
        "nvidia-open nvidia-kernel-open-dkms",
        "nvidia-driver nvidia-driver-cuda nvidia-kernel-open-dkms",
    ),
    ("debian", "nvidia", "proprietary"): ("cuda-drivers nvidia-kernel-dkms",),
    ("debian", "distro", "open"): ("nvidia-driver nvidia-open-kernel-dkms nvidia-smi libcuda1",),
    ("debian", "distro", "proprietary"): (
        "nvidia-driver nvidia-kernel-dkms nvidia-smi libcuda1",
        "nvidia-tesla-{branch}-driver nvidia-tesla-{branch}-kernel-dkms nvidia-tesla-{branch}-smi"
        " libnvidia-tesla-{branch}-cuda1",
    ),
    ("el", "nvidia", "open"): (
        "nvidia-open kmod-nvidia-open-dkms",
        "nvidia-driver nvidia-driver-cuda kmod-nvidia-open-dkms",
    ),
    ("el", "nvidia", "proprietary"): (
        "cuda-drivers kmod-nvidia-latest-dkms",
        "nvidia-driver nvidia-driver-cuda kmod-nvidia-latest-dkms",
    ),
}
# {open} is -open or nothing.
_UBUNTU_COMPUTE = {
    "nvidia": (
        "libnvidia-compute-{branch} nvidia-dkms-{branch}{open} nvidia-utils-{branch}",
        "libnvidia-compute-{branch} nvidia-dkms-{branch}{open}",
        "libnvidia-compute nvidia-dkms{open}",
    ),
    "distro": ("nvidia-headless-{branch}-server{open} nvidia-dkms-{branch}-server{open} nvidia-utils-{branch}-server",),
}
_COMPUTE = {
    **{("ubuntu", source, kind): sets for source, sets in _UBUNTU_COMPUTE.items() for kind in ("open", "proprietary")},
    ("debian", "nvidia", "open"): ("nvidia-driver-cuda nvidia-kernel-open-dkms",),
    ("debian", "nvidia", "proprietary"): ("nvidia-driver-cuda nvidia-kernel-dkms",),
    ("debian", "distro", "open"): ("nvidia-open-kernel-dkms nvidia-smi libcuda1",),
    ("debian", "distro", "proprietary"): (
        "nvidia-kernel-dkms nvidia-smi libcuda1",
        "nvidia-tesla-{branch}-kernel-dkms nvidia-tesla-{branch}-smi libnvidia-tesla-{branch}-cuda1",
    ),
    ("el", "nvidia", "open"): ("nvidia-driver-cuda kmod-nvidia-open-dkms",),
    ("el", "nvidia", "proprietary"): ("nvidia-driver-cuda kmod-nvidia-latest-dkms",),
}
_PREBUILT = ("nvidia-headless-no-dkms-{branch}-server{open} nvidia-utils-{branch}-server",)

# Of each companion, the first name that the index has at the driver's version is taken.
_COMPANIONS = {
    "fabric": (
        "libnvidia-fmdrv1",
        "libnvidia-fmdrv",
        "nvidia-fabricmanager-{branch}",
        "nvidia-fabricmanager",
        "nvidia-fabric-manager",
    ),
    "nscq": ("libnvidia-nscq-{branch}", "libnvidia-nscq"),
    "nvsdm": ("libnvsdm-{branch}", "libnvsdm"),
    "imex": ("libnvidia-imex1", "libnvidia-imex", "nvidia-imex-{branch}", "nvidia-imex"),
}
# From 620 a library follows the driver, and its service has a version of its own.
SERVICE_OF_LIBRARY = {
    "libnvidia-fmdrv1": "nvidia-fabricmanager-direct",
    "libnvidia-fmdrv": "nvidia-fabricmanager-direct",
    "libnvidia-imex1": "nvidia-imex-direct",
    "libnvidia-imex": "nvidia-imex-direct",
}
SUBNET_MANAGER = "nvlsm"


def _spelled(patterns: Iterable[str], branch: int, kernel_modules: str = "") -> list[str]:
    return [text.format(branch=branch, open="-open" * (kernel_modules == "open")) for text in patterns]


def driver_sets(
    system: OperatingSystem,
    source: str,
    kernel_modules: str,
    branch: int,
    compute_only: bool = False,
    prebuilt: bool = False,
) -> list[list[str]]:
    patterns = (_COMPUTE if compute_only else _FULL).get((system.family, source, kernel_modules), ())
    if prebuilt:
        patterns = _PREBUILT if system.has_signed_modules and source == "distro" else ()
    return [names.split() for names in _spelled(patterns, branch, kernel_modules)]


def desktop_set(system: OperatingSystem, kernel_modules: str, branch: int, compute_only: bool) -> list[str]:
    """Ubuntu's second line of drivers, which `ubuntu-drivers` installs. It has the same names, less -server."""
    server = driver_sets(system, "distro", kernel_modules, branch, compute_only)
    return [name.replace("-server", "") for names in server for name in names]


def companion_names(companion: str, branch: int) -> list[str]:
    return _spelled(_COMPANIONS[companion], branch)


def nvlink5_packages(system: OperatingSystem) -> list[str]:
    """What Fabric Manager's start script needs on B200 and later boards."""
    return [SUBNET_MANAGER, "infiniband-diags", system.umad_package]


def prebuilt_module(kernel_modules: str, branch: int, kernel: str) -> str:
    return _spelled(["linux-modules-nvidia-{branch}-server{open}-"], branch, kernel_modules)[0] + kernel


def pinning_packages(version: str) -> list[str]:
    return [f"nvidia-driver-pinning-{version}", f"nvidia-driver-pinning-{version.partition('.')[0]}"]


def persistence_packages(branch: int) -> list[str]:
    """On Ubuntu the daemon was long part of another package."""
    return ["nvidia-persistenced", f"nvidia-compute-utils-{branch}"]


def dnf_streams(kernel_modules: str, branch: int) -> tuple[str, str]:
    """The branch's own stream, and the rolling one that may carry it instead."""
    return (f"{branch}-open", "open-dkms") if kernel_modules == "open" else (f"{branch}-dkms", "latest-dkms")


def runfile_path(version: str, architecture: str) -> str:
    return f"tesla/{version}/NVIDIA-Linux-{architecture}-{version}.run"
