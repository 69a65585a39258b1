"""Package names. NVIDIA renames them every other branch, so these are proposals for the index to confirm.

Sources, read 2026-12: NVIDIA's driver, CUDA and cuDNN installation guides; Ubuntu's and Debian's indexes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._version import numbers, upstream
from .kernel_names import KERNEL_PACKAGES
from .systems import OperatingSystem

VERSIONLOCK_PLUGIN = "python3-dnf-plugin-versionlock"
DNF_MODULE = "nvidia-driver"
# EL's kernel-devel needs openssl-devel. An sshd that was built for another minor release of OpenSSL takes no logins.
OPENSSL, OPENSSH = "openssl-libs", ("openssh", "openssh-server", "openssh-clients")

_DRIVER_NAME = re.compile(r"nvidia|^(cuda-drivers|libcuda1|libcudadebugger|libnv(cuvid|optix|sdm)|libxnvctrl|nvlink5)")
# Every package that a plan may ask the index about.
INDEXED_NAMES = (
    _DRIVER_NAME.pattern
    + r"|^cuda-(toolkit|compat|compiler|libraries)|^libcudnn|^dkms$|epel-release"
    + r"|^(linux|proxmox|pve)-headers-|^proxmox-default-headers$|^kernel.*-devel|^kernel[0-9.]*-modules-extra$"
    + r"|^g(\+\+|cc)(-[0-9]+)?$|^gcc-c\+\+$|^gcc-toolset-[0-9]+-gcc$|^nvlsm$"
)
# What a routine `dnf upgrade` must not take from NVIDIA on a host whose driver came from elsewhere.
RPM_DRIVER_GLOBS = (
    "nvidia-driver*,nvidia-open*,nvidia-kmod*,kmod-nvidia*,cuda-drivers*,libnvidia-[!c]*,libnvidia-cfg*,"
    "nvidia-fabric*,nvidia-imex*,libnvsdm*,nvidia-persistenced,nvidia-modprobe,nvidia-settings,xorg-x11-nvidia"
)

_DRIVER_VERSION = re.compile(r"[0-9]{3}\.[0-9]{2,3}(\.[0-9]+)?")
_DRIVER_TOOL = re.compile(r"nvidia-(settings|modprobe|persistenced|xconfig|detect|libXNVCtrl)|libxnvctrl")
_COMPANIONS = {"fabric": "fabric-?manager(?!-dev)|fmdrv", "nscq": "nscq", "nvsdm": "nvsdm(?!-dev)", "imex": "imex"}
_OWN_VERSION = re.compile(r"nvidia-(fabricmanager|imex)(-direct)?|nvidia-driver-pinning-.*")
_PREBUILT_MODULE = re.compile(r"linux-modules-nvidia-[0-9]{3}|kmod-nvidia-[0-9]{3}\.")
_DESKTOP = re.compile(r"nvidia-(tesla-[0-9]+-)?driver(-[0-9]+)?(-server)?(-open)?|libnvidia-gl(-[0-9]+.*)?")
_CUDA_META = re.compile(r"cuda|cuda(-runtime|-demo-suite)?-[0-9]+-[0-9]+")
_FIRST_CRT_PACKAGE = (12, 2)  # before it, the headers in crt/ are nvcc's

# Parts of a driver with versions of their own. Ubuntu's drivers recommend PRIME, and NVIDIA's conflict with it.
PRIME = "nvidia-prime"
MODPROBE = "nvidia-modprobe"  # Ubuntu's drivers do without
# Ubuntu has the files of these inside libnvidia-gl, and does not say so.
EGL_PLATFORMS = ("libnvidia-egl-gbm1", "libnvidia-egl-xcb1", "libnvidia-egl-xlib1", "libnvidia-egl-wayland21")
# Its /etc/modprobe.d/nvidia.conf leads modprobe to Debian's name for the module.
DEBIAN_ALTERNATIVE = "glx-alternative-nvidia"

# What a deb is known to hold before it is downloaded: the files that others' packages are likely to have too.
_KNOWN_FILES = {
    r"libnvidia-compute(-[0-9]+(-server)?)?": ("{lib}/libcuda.so.1", "{lib}/libnvidia-ml.so.1"),
    r"nvidia-utils-[0-9]+(-server)?": ("/usr/bin/nvidia-smi",),
    r"libnvidia-gl-[0-9]+-server|libnvidia-egl-gbm1": ("/usr/share/egl/egl_external_platform.d/15_nvidia_gbm.json",),
    r"cuda-nvcc-([0-9]+)-([0-9]+)": ("/usr/local/cuda-{0}.{1}/bin/nvcc",),
    r"libcudnn([0-9]+)(-cuda-[0-9]+)?": ("{lib}/libcudnn.so.{0}",),
    r"libcudnn9-dev-cuda-[0-9]+": ("{lib}/libcudnn.so",),
    r"nvidia-container-toolkit-base": ("/usr/bin/nvidia-ctk", "/usr/bin/nvidia-container-runtime"),
    r"libnvidia-container-tools": ("/usr/bin/nvidia-container-cli",),
}


def is_driver_package(name: str, version: str) -> bool:
    """Told by its version too: the container toolkit and Debian's CUDA packages have like names."""
    return bool(_DRIVER_NAME.search(name) and "-pinning-" not in name and _DRIVER_VERSION.fullmatch(upstream(version)))


def follows_driver_version(name: str, version: str) -> bool:
    """Distributions version the small tools apart from the driver."""
    return is_driver_package(name, version) and not _DRIVER_TOOL.match(name)


def is_dkms_package(name: str, version: str) -> bool:
    return "dkms" in name.replace("no-dkms", "") and is_driver_package(name, version)


def companion_of(name: str) -> str | None:
    """Which of the programs around an NVSwitch a package is part of."""
    if not name.startswith(("nvidia-", "libnv")):
        return None
    return next((kind for kind, pattern in _COMPANIONS.items() if re.search(pattern, name)), None)


def is_prebuilt_module(name: str) -> bool:
    return bool(_PREBUILT_MODULE.match(name))


def is_desktop_package(name: str, version: str) -> bool:
    return bool(_DESKTOP.fullmatch(name)) and is_driver_package(name, version)


def goes_with_its_driver(name: str, version: str) -> bool:
    """Whether it is of no use under another driver version, unless that one's set names it too."""
    return follows_driver_version(name, version) or is_prebuilt_module(name) or bool(_OWN_VERSION.fullmatch(name))


def belongs_to_driver(name: str, version: str) -> bool:
    """The set that is held together."""
    return is_driver_package(name, version) or goes_with_its_driver(name, version) or name == "nvlsm"


def is_kernel_package(name: str) -> bool:
    return bool(KERNEL_PACKAGES.match(name)) and not is_prebuilt_module(name)


def is_cuda_meta(name: str) -> bool:
    """What `apt install cuda` brings that depends on a driver. The demo suite does so through the runtime."""
    return bool(_CUDA_META.fullmatch(name))


def cuda_metas(series: str) -> list[str]:
    return ["cuda", *(stem + series_suffix(series) for stem in ("cuda", "cuda-runtime", "cuda-demo-suite"))]


def known_files(name: str, architecture: str) -> list[str]:
    return [
        path.format(*found.groups(), lib=f"/usr/lib/{architecture}-linux-gnu")
        for pattern, paths in _KNOWN_FILES.items()
        if (found := re.fullmatch(pattern, name))
        for path in paths
    ]


def firmware_package(system: OperatingSystem, source: str | None, version: str, installed: Sequence[str]) -> str | None:
    """The package with the GSP firmware. None where a driver from that source has no known one."""
    if source == "nvidia" and system.uses_rpm:
        return "nvidia-kmod-common"
    if source is None or system.uses_rpm:
        return None
    if system.family == "debian":
        return "firmware-nvidia-gsp"
    suffix = next((found.group() for name in installed if (found := re.search(r"-[0-9]{3}(-server)?", name))), "")
    return f"nvidia-firmware{suffix}" + (f"-{version}" if source == "distro" else "")


def runfile_tools(system: OperatingSystem) -> tuple[str, ...]:
    """Besides the kernel's headers. The driver's installer gives up without /usr/include/stdio.h."""
    return ("dkms", "gcc", "make", system.libc_headers_package)


def toolkit_package(series: str) -> str:
    """Never `cuda` or `cuda-X-Y`, which pull a driver."""
    return "cuda-toolkit" + series_suffix(series)


def toolkit_packages(system: OperatingSystem, series: str) -> dict[str, str]:
    """The meta package of each component. Never `cuda-runtime-X-Y`, which pulls a driver."""
    suffix = series_suffix(series)
    return {
        "full": toolkit_package(series),
        "compiler": f"cuda-compiler{suffix}",
        "runtime": f"cuda-libraries{suffix}",
        "development": f"cuda-libraries-{system.development_suffix}{suffix}",
    }


def toolkit_metas(system: OperatingSystem, series: str, components: Sequence[str]) -> list[str]:
    metas = toolkit_packages(system, series)
    return [metas["full"]] if "full" in components else [metas[part] for part in components]


def toolkit_extras(system: OperatingSystem, series: str, components: Sequence[str]) -> list[str]:
    """What these components hold as archives, and their meta packages leave out."""
    crt = "cuda-crt" if numbers(series) >= _FIRST_CRT_PACKAGE else "cuda-nvcc"
    nvml = f"cuda-nvml-{system.development_suffix}"
    extras = {"compiler": ["cuda-nvdisasm"], "development": [crt, nvml, "cuda-nvtx"]}
    parts = () if "full" in components else components
    return [stem + series_suffix(series) for part in parts for stem in extras.get(part, ())]


def series_suffix(series: str) -> str:
    """How the names of a toolkit's own packages end. The config-common packages end otherwise."""
    return "-" + series.replace(".", "-")


def installer_repository(name: str) -> str | None:
    """The distribution, as in ubuntu2404, of a package that is a local-repository installer."""
    found = re.fullmatch(
        r"cuda-repo-([a-z0-9-]+?)-[0-9]+-[0-9]+-local|(?:cudnn|nvidia-driver)-local-repo-([a-z0-9]+)-[0-9.]+", name
    )
    return (found.group(1) or found.group(2)) if found else None


def compat_package(series: str) -> str:
    return "cuda-compat" + series_suffix(series)


def cudnn_packages(system: OperatingSystem, cudnn_major: int, cuda_major: int) -> dict[str, list[str]]:
    """Packages by component. The first of each list must exist; the others came with later releases."""
    development = system.development_suffix
    stem = f"libcudnn{cudnn_major}"
    if cudnn_major < 9:
        return {"runtime": [stem], "headers": [f"{stem}-{development}"], "static": [f"{stem}-{development}"]}
    variant = f"cuda-{cuda_major}"
    return {
        "runtime": [f"{stem}-{variant}"],
        "headers": [f"{stem}-{development}-{variant}", f"{stem}-headers-{variant}"],
        "static": [f"{stem}-static-{variant}"],
    }


def cudnn_runtime(name: str, version: str) -> tuple[str, int] | None:
    """The cuDNN version and CUDA major of a runtime package. Before 9 the CUDA major is in the version."""
    found = re.fullmatch(r"libcudnn[0-9]+-cuda-([0-9]+)", name)
    if not found and re.fullmatch(r"libcudnn[0-9]+", name):
        found = re.search(r"cuda([0-9]+)", version)
    return (upstream(version), int(found.group(1))) if found else None
