"""The packages of a kernel. Its release tells whose it is: Proxmox and Oracle also run their base's kernels.

Sources, read 2026-12: NVIDIA's driver installation guide, the control file of proxmox/pve-kernel, and Amazon Linux's
release notes.
"""

from __future__ import annotations

import re

from .systems import OperatingSystem

_RPM_STEM = r"kernel([0-9]+\.[0-9]+)?(-uek(64k)?|-64k|-rt|-debug|-default|-azure)*"
KERNEL_PACKAGES = re.compile(
    r"linux-(image|modules)-|(proxmox|pve)-kernel-[0-9]|proxmox-default-kernel$"
    rf"|{_RPM_STEM}(-core|-modules(?!-extra-common).*)?$"
)
EXTRA_MODULES = re.compile(r"kernel[0-9.]*-modules-extra")
# How the packages with a kernel's headers begin. On rpm, so do its other parts.
HEADERS_PREFIXES = ("linux-headers-", "proxmox-headers-", "pve-headers-", "proxmox-default-headers", "kernel")
KERNEL_META = re.compile(r"linux-image-(?!extra|unsigned)[a-z][\w.-]*|proxmox-default-kernel|proxmox-kernel-[0-9.]+")
DEB_IMAGE = re.compile(r"(?:linux-image-(?:unsigned-)?|proxmox-kernel-(?=.*-pve))([0-9].*?)(?:-(?:un)?signed)?")
DEB_HEADERS = re.compile(r"(?:linux|proxmox)-headers-([0-9].*)")
_FIRST_AMAZON_SERIES = "6.1"  # later ones have their series in their packages' names


def without_epoch(version: str) -> str:
    return version.rpartition(":")[2]


def rpm_version(kernel: str) -> str:
    """5.14.0-503.el9.aarch64+64k -> 5.14.0-503.el9"""
    return re.sub(r"\.(x86_64|aarch64)\b.*|\+.*", "", kernel)


def rpm_stem(kernel: str) -> str:
    """How the names of its packages begin: kernel, kernel-64k, kernel-uek or kernel6.12."""
    variant = re.search(r"(?:\+|\.(?:x86_64|aarch64)\.)(.+)", kernel)
    suffix = f"-{variant[1]}" if variant else ""
    if re.search(r"\.el[0-9]+uek\b", kernel):
        return f"kernel-uek{suffix.replace('-64k', '64k')}"
    series = re.match(r"([0-9]+\.[0-9]+)\..*\.amzn2023\b", kernel)
    return f"kernel{series[1] if series and series[1] != _FIRST_AMAZON_SERIES else ''}{suffix}"


def headers_packages(system: OperatingSystem, kernel: str) -> list[str]:
    """The usual name first, and then the one that the first kernels of its kind had."""
    if system.uses_rpm:
        return list(dict.fromkeys(f"{stem}-devel" for stem in _stems(kernel)))
    if kernel.endswith("-pve"):
        return [f"proxmox-headers-{kernel}", f"pve-headers-{kernel}"]
    return [f"linux-headers-{kernel}"]


def extra_modules_packages(kernel: str) -> list[str]:
    return [f"{stem}-modules-extra" for stem in _stems(kernel)]


def _stems(kernel: str) -> list[str]:
    stem = rpm_stem(kernel)
    return [stem, re.sub(r"^kernel[0-9.]+", "kernel", stem)]


def image_packages(kernel: str) -> list[str]:
    """On deb."""
    if kernel.endswith("-pve"):
        return [f"proxmox-kernel-{kernel}-signed", f"proxmox-kernel-{kernel}"]
    return [f"linux-image-{kernel}"]


def is_meta_of(name: str, flavour: str) -> bool:
    """Whether a kernel meta package brings that flavour. Ubuntu's linux-image-virtual brings -generic."""
    own = "proxmox-.*" if flavour == "-pve" else f"linux-image{re.escape(flavour)}(-(hwe|lts|edge|[0-9]+[.]).*)?"
    return bool(re.fullmatch(own, name.replace("virtual", "generic")))


def headers_meta(kernel_meta: str) -> str:
    return re.sub("image|kernel", "headers", kernel_meta, count=1)


def likely_headers_metas(system: OperatingSystem, kernel: str) -> list[str]:
    """For a host whose own meta packages are not known."""
    if kernel.endswith("-pve"):
        return ["proxmox-default-headers", f"proxmox-headers-{'.'.join(kernel.split('.')[:2])}"]
    flavour = re.sub(r"^[^-]+-([0-9]+-)?", "", kernel)
    return [f"linux-headers-{flavour}{line}" for line in ("", f"-hwe-{system.release}", f"-lts-{system.release}")]


def headers_for_a_person(system: OperatingSystem, kernel: str) -> str:
    """What to tell someone to install. `system` may be only a similar one, so a name is given where it is known."""
    if not system.uses_rpm:
        return headers_packages(system, kernel)[0]
    if re.search(r"\.(el|fc|amzn)[0-9]", kernel):
        return f"{rpm_stem(kernel)}-devel-{re.sub(r'[+].*|[.](64k|debug)$', '', kernel)}"
    return f"the headers of kernel {kernel}"


def extra_modules_for_a_person(system: OperatingSystem, kernel: str) -> str | None:
    if system.needs_extra_modules:
        return f"{extra_modules_packages(kernel)[0]}-{kernel}"
    return system.extra_modules_package and system.extra_modules_package.format(kernel=kernel)
