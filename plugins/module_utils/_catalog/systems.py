"""The systems that we install on. Each is a row of traits, and other code asks for a trait, never for a name.

Sources, read 2026-12: NVIDIA's installation guides and repository keys, the Ubuntu and Debian
package pages, and Fedora's EPEL keys. What a repository holds is only an expectation here, for
planning without a host: at install time the package index decides.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

UPSTREAMS = {
    "nvidia": "https://developer.download.nvidia.com",
    "epel": "https://dl.fedoraproject.org",
    "container": "https://nvidia.github.io",
    "runfile": "https://us.download.nvidia.com",
    "vault": "https://dl.rockylinux.org",  # on Alma, its own server
    "pypi": "https://pypi.org/simple",
    "pytorch": "https://download.pytorch.org",
}
CONTAINER_FINGERPRINT = "C95B321B61E88C1809C4F759DDCAE044F796ECB0"
NVIDIA_IN_CHINA = "https://developer.download.nvidia.cn"

# NVIDIA also has arm64 and aarch64 directories, but they hold the Jetson set.
REPOSITORY_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "sbsa"}


@dataclass(frozen=True)
class PackageManager:
    name: str  # its folder in _packages
    format: str  # deb or rpm
    command: str
    reinstall: str  # the command that a user runs for a damaged package


APT = PackageManager("apt", "deb", "apt-get", "apt-get install --reinstall")
DNF = PackageManager("dnf", "rpm", "dnf", "dnf reinstall")


@dataclass(frozen=True)
class OperatingSystem:
    release: str
    repository: str  # NVIDIA's folder for it
    key_file: str | None  # None: not confirmed, so looked for by the fingerprint's last digits
    fingerprint: str | None  # None: not confirmed, so the key file is checked by key_digest
    first_branch: int
    first_cuda: str
    first_cudnn: str
    gcc: int | None  # its default compiler; None: not confirmed
    glibc: str

    distributions: tuple[str, ...]  # as ID in /etc/os-release
    family: str  # whose package names it has in driver_sets.py, and its key in the option by_family
    package_manager: PackageManager
    alternatives_command: str
    development_suffix: str  # of a package with header files
    cxx_package: str
    libc_headers_package: str
    umad_package: str
    kernel_headers_package: str  # without {kernel} in its name, it has the kernel's version

    # Repositories
    key_digest: str | None = None  # sha256 of the key file without its Version line
    epel_fingerprint: str | None = None  # None: it has no EPEL, and needs none for dkms
    module_platform: str | None = None  # needed with dnf: what follows `platform:` in PLATFORM_ID of /etc/os-release
    # Drivers
    distro_branches: tuple[int, ...] = ()  # those in its own repositories
    distro_driver_is_non_free: bool = False  # in components that apt does not read by default
    distro_driver_uses_alternatives: bool = False  # so its module has another name than nvidia
    distro_driver_includes_egl: bool = False  # the EGL platforms have no packages of their own
    has_desktop_drivers: bool = False  # a second line of its own drivers, beside those named -server
    has_signed_modules: bool = False  # its own drivers come prebuilt for each kernel, and Secure Boot trusts them
    has_precompiled_streams: bool = False  # NVIDIA's prebuilt modules, which we install only for a new kernel
    driver_includes_persistence: bool = False  # some sets of packages have the daemon inside
    # Kernels and DKMS
    has_matched_headers: bool = False  # dkms needs a package named -matched beside the headers
    has_header_metas: bool = False  # meta packages bring the headers of each new kernel
    extra_modules_package: str | None = None  # with the modules that its cloud images leave out
    has_numbered_gcc: bool = False  # packages such as gcc-12, beside the default compiler
    kernels_may_need_newer_gcc: bool = False
    dkms_key_pair: tuple[str, str] = ("/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub")
    dkms_key_is_fixed: bool = False  # its DKMS has no setting for another key
    # Other programs
    has_needrestart: bool = False
    needs_newer_python: bool = False  # its own is older than 3.9, and provision installs one with dnf
    newer_python: str | None = None  # that it offers as pythonX.Y, for frameworks that have left its own behind

    @property
    def uses_rpm(self) -> bool:
        return self.package_manager.format == "rpm"


_deb = partial(
    OperatingSystem,
    package_manager=APT,
    alternatives_command="update-alternatives",
    development_suffix="dev",
    cxx_package="g++",
    libc_headers_package="libc6-dev",
    umad_package="libibumad3",
    kernel_headers_package="linux-headers-{kernel}",
    has_header_metas=True,
    has_numbered_gcc=True,
    has_needrestart=True,
)
_ubuntu = partial(
    _deb,
    distributions=("ubuntu",),
    family="ubuntu",
    extra_modules_package="linux-modules-extra-{kernel}",
    distro_driver_includes_egl=True,
    has_desktop_drivers=True,
    has_signed_modules=True,
    driver_includes_persistence=True,
    kernels_may_need_newer_gcc=True,
    dkms_key_pair=("/var/lib/shim-signed/mok/MOK.priv", "/var/lib/shim-signed/mok/MOK.der"),
)
_debian = partial(
    _deb,
    distributions=("debian",),
    family="debian",
    distro_driver_is_non_free=True,
    distro_driver_uses_alternatives=True,
)
_el = partial(
    OperatingSystem,
    distributions=("rocky", "almalinux", "rhel"),
    family="el",
    package_manager=DNF,
    alternatives_command="alternatives",
    development_suffix="devel",
    cxx_package="gcc-c++",
    libc_headers_package="glibc-devel",
    umad_package="libibumad",
    kernel_headers_package="kernel{variant}-devel",
    has_precompiled_streams=True,
)

_DEB_KEY = ("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
_RPM_KEY = ("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685")
_UBUNTU_26_KEY = (None, "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40")
_DEBIAN_13_KEY = ("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200")
_EL_10_KEY = ("CDF6BA43.pub", None)
# As the Dockerfile of NVIDIA's CUDA image pins it, read in a third party's copy.
_EL_10_KEY_DIGEST = "afbea87d3b979b3788ef34223aeeb323ade481128e2c133723ae99b8a51368bb"

# fmt: off
SYSTEMS = (
    _ubuntu("22.04", "ubuntu2204", *_DEB_KEY, 515, "11.7", "8.5", 11, "2.35", distro_branches=(470, 580, 595),
            dkms_key_is_fixed=True),
    _ubuntu("24.04", "ubuntu2404", *_DEB_KEY, 550, "12.5", "9.0", 13, "2.39", distro_branches=(470, 580, 595)),
    _ubuntu("26.04", "ubuntu2604", *_UBUNTU_26_KEY, 595, "13.2", "9.12", None, "2.43", distro_branches=(580, 595)),
    _debian("12", "debian12", *_DEB_KEY, 545, "12.3", "9.0", 12, "2.36", distro_branches=(470, 535)),
    _debian("13", "debian13", *_DEBIAN_13_KEY, 590, "13.1", "9.12", 14, "2.41", distro_branches=(550,)),
    _el("8", "rhel8", *_RPM_KEY, 470, "10.1", "8.0", 8, "2.28", module_platform="el8",
        epel_fingerprint="94E279EB8D8F25B21810ADF121EA45AB2F86D6A1", needs_newer_python=True,
        newer_python="3.12"),
    _el("9", "rhel9", *_RPM_KEY, 515, "11.7", "8.5", 11, "2.34", module_platform="el9",
        epel_fingerprint="FF8AD1344597106ECE813B918A3872BF3228467C", has_matched_headers=True,
        newer_python="3.12"),
    _el("10", "rhel10", *_EL_10_KEY, 580, "13.0", "9.12", 14, "2.39", module_platform="el10",
        epel_fingerprint="7D8D15CBFC4E62688591FB2633D98517E37ED158", has_matched_headers=True,
        key_digest=_EL_10_KEY_DIGEST),
)
# fmt: on

SUPPORTED = "Ubuntu 22.04, 24.04 or 26.04; Rocky, Alma or RHEL 8, 9 or 10; or Debian 12 or 13"
OTHER_NAMES = {"alma": "almalinux", "rockylinux": "rocky", "redhat": "rhel"}  # that people type for a distribution
MODULE_SIGNERS = ("Canonical", "Red Hat", "AlmaLinux", "Rocky", "Debian Secure Boot", "Build time autogenerated")
RPM_KEY_FILES = r"RPM-GPG-KEY-((Rocky|AlmaLinux)(-[0-9]+)?|rockyofficial|redhat-release)"  # a distribution's own
DISTRIBUTIONS = tuple(dict.fromkeys(name for row in SYSTEMS for name in row.distributions))
FAMILIES = {row.family for row in SYSTEMS}


def find_system(distribution: str | None, release: str | None) -> OperatingSystem | None:
    """None for a system that we do not support."""
    name, releases = (distribution or "").lower(), (release, (release or "").partition(".")[0])
    return next((row for row in SYSTEMS if name in row.distributions and row.release in releases), None)


def similar_system(distribution: str | None, has_dpkg: bool = False) -> OperatingSystem:
    """For reading any host, supported or not. Ask it only for traits that all releases of a distribution share."""
    name = (distribution or "").lower()
    name = name if name in DISTRIBUTIONS else "debian" if has_dpkg else "rhel"
    return next(row for row in SYSTEMS if name in row.distributions)
