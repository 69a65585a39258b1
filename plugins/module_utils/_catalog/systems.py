"""The systems that we install on. Each is a row of traits, and other code asks for a trait, never for a name.

Sources, read 2026-12: NVIDIA's installation guides and repository keys, the Ubuntu and Debian
package pages, and Fedora's EPEL keys. What a repository holds is only an expectation here, for
planning without a host: at install time the package index decides.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from .._version import numbers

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
# These three are only named in fixes.
YUM = PackageManager("yum", "rpm", "yum", "yum reinstall")
ZYPPER = PackageManager("zypper", "rpm", "zypper", "zypper install --force")
TDNF = PackageManager("tdnf", "rpm", "tdnf", "tdnf reinstall")
NO_MANAGER = PackageManager("none", "none", "", "")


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

    codename: str | None = None  # by which a derivative names this release
    has_packages: bool = True  # False: it gets toolkits and cuDNN from archives, and nothing else
    # Repositories
    key_digest: str | None = None  # sha256 of the key file without its Version line
    epel_fingerprint: str | None = None  # None: it has no EPEL, and needs none for dkms
    epel_package: str = "epel-release"  # which defines EPEL; {release} is the system's
    nvidia_copy: str | None = None  # the id of the distribution's own copy of NVIDIA's repository
    module_platform: str | None = None  # needed with dnf: what follows `platform:` in PLATFORM_ID of /etc/os-release
    # Drivers
    driver_owner: str | None = None  # its vendor, where the driver is part of the system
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
    needs_extra_modules: bool = False  # its kernels come without modules that the driver cannot load without
    numbered_gcc: tuple[str, str] | None = None  # the package and the program of a gcc {} beside the default one
    kernels_may_need_newer_gcc: bool = False
    dkms_key_pair: tuple[str, str] = ("/var/lib/dkms/mok.key", "/var/lib/dkms/mok.pub")
    dkms_key_is_fixed: bool = False  # its DKMS has no setting for another key
    # Other programs
    initramfs_command: str | None = None  # for fixes, with {kernel}; None: not known
    boot_options_command: str | None = None  # likewise: what puts an edit of the kernel's command line into force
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
    has_header_metas=True,
    numbered_gcc=("gcc-{}", "gcc-{}"),
    initramfs_command="update-initramfs -u -k {kernel}",
    boot_options_command="update-grub",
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
_rpm = partial(
    OperatingSystem,
    family="el",
    package_manager=DNF,
    alternatives_command="alternatives",
    development_suffix="devel",
    cxx_package="gcc-c++",
    libc_headers_package="glibc-devel",
    umad_package="libibumad",
    initramfs_command="dracut --force --kver {kernel}",
    boot_options_command="grubby --update-kernel=ALL --remove-args=PARAMETER",
)
_el = partial(_rpm, distributions=("rocky", "almalinux", "rhel"), has_precompiled_streams=True)
_amazon = partial(_rpm, distributions=("amzn",), nvidia_copy="amazonlinux-nvidia", needs_extra_modules=True)
_oracle = partial(
    replace,
    distributions=("ol",),
    epel_package="oracle-epel-release-el{release}",
    numbered_gcc=("gcc-toolset-{}-gcc", "/opt/rh/gcc-toolset-{}/root/usr/bin/gcc"),  # which built UEK
)
_stream = partial(replace, distributions=("centos",))

_DEB_KEY = ("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
_RPM_KEY = ("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685")
_UBUNTU_26_KEY = (None, "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40")
_DEBIAN_13_KEY = ("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200")
_EL_10_KEY = ("CDF6BA43.pub", None)
# As the Dockerfile of NVIDIA's CUDA image pins it, read in a third party's copy.
_EL_10_KEY_DIGEST = "afbea87d3b979b3788ef34223aeeb323ade481128e2c133723ae99b8a51368bb"

# fmt: off
_DEB_SYSTEMS = (
    _ubuntu("22.04", "ubuntu2204", *_DEB_KEY, 515, "11.7", "8.5", 11, "2.35", distro_branches=(470, 580, 595),
            codename="jammy", dkms_key_is_fixed=True),
    _ubuntu("24.04", "ubuntu2404", *_DEB_KEY, 550, "12.5", "9.0", 13, "2.39", distro_branches=(470, 580, 595),
            codename="noble"),
    _ubuntu("26.04", "ubuntu2604", *_UBUNTU_26_KEY, 595, "13.2", "9.12", None, "2.43", distro_branches=(580, 595),
            codename="resolute"),
    _debian("12", "debian12", *_DEB_KEY, 545, "12.3", "9.0", 12, "2.36", distro_branches=(470, 535),
            codename="bookworm"),
    _debian("13", "debian13", *_DEBIAN_13_KEY, 590, "13.1", "9.12", 14, "2.41", distro_branches=(550,),
            codename="trixie"),
)
_EL_8, _EL_9, _EL_10 = _EL_SYSTEMS = (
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
SYSTEMS = (
    *_DEB_SYSTEMS,
    *_EL_SYSTEMS,
    *map(_oracle, _EL_SYSTEMS),
    *map(_stream, (_EL_9, _EL_10)),
    _amazon("2023", "amzn2023", *_RPM_KEY, 560, "12.5", "9.12", 11, "2.34", module_platform="al2023",
            newer_python="3.12"),
)
# fmt: on

# Any other Linux with glibc. NVIDIA's archives begin with these releases.
OTHER = OperatingSystem(
    *("", "", None, None, 470, "11.4", "8.5", None, "2.28"),
    distributions=(),
    family="other",
    package_manager=NO_MANAGER,
    alternatives_command="update-alternatives",
    development_suffix="",
    cxx_package="",
    libc_headers_package="",
    umad_package="",
    has_packages=False,
)
_DRACUT = _EL_9.initramfs_command
_LIKE_DEBIAN = replace(OTHER, package_manager=APT, initramfs_command=_DEB_SYSTEMS[0].initramfs_command)
# Systems that we only read, by how their ID begins.
_READ_LIKE = {
    ("fedora", "nobara"): _EL_10,
    ("sles", "sled", "sle_", "sle-", "suse", "opensuse"): replace(
        OTHER, package_manager=ZYPPER, initramfs_command=_DRACUT
    ),
    ("azurelinux", "mariner", "photon"): replace(OTHER, package_manager=TDNF),
}
# A derivative is served as the release that its os-release names. These are for a host that someone only describes.
_CODENAMES = {
    "linuxmint": {"21": "jammy", "22": "noble", "6": "bookworm", "7": "trixie"},
    "pop": {"22": "jammy", "24": "noble"},
}
_WITH_THEIR_OWN_DRIVER = ("pop",)  # its repository outranks NVIDIA's

SUPPORTED = (
    "Ubuntu 22.04, 24.04 or 26.04; Debian 12 or 13; a derivative of one of these; Rocky, Alma, Oracle Linux or RHEL"
    " 8, 9 or 10; CentOS Stream 9 or 10; or Amazon Linux 2023"
)
# What people type for a distribution.
OTHER_NAMES = {"alma": "almalinux", "rockylinux": "rocky", "redhat": "rhel", "oracle": "ol", "centosstream": "centos"}
OTHER_NAMES |= {"amazon": "amzn", "al": "amzn", "mint": "linuxmint", "lmde": "linuxmint", "popos": "pop"}
MODULE_SIGNERS = ("Canonical", "Red Hat", "AlmaLinux", "Rocky", "Debian Secure Boot", "Build time autogenerated")
RPM_KEY_FILES = (  # a distribution's own
    r"RPM-GPG-KEY-((Rocky|AlmaLinux|amazon-linux)(-[0-9]+)?|rockyofficial|redhat-release|oracle|centosofficial(-SHA256)?)"
)
_WITH_A_ROW = tuple(dict.fromkeys(name for row in SYSTEMS for name in row.distributions))
DISTRIBUTIONS = (*_WITH_A_ROW, *_CODENAMES)
FAMILIES = {row.family for row in SYSTEMS}


def own_row(distribution: str | None, release: str | None) -> OperatingSystem | None:
    name, releases = (distribution or "").lower(), (release, (release or "").partition(".")[0])
    return next((row for row in SYSTEMS if name in row.distributions and row.release in releases), None)


def find_system(distribution: str | None, release: str | None, codename: str | None = None) -> OperatingSystem | None:
    """None for a system whose packages we do not manage. `codename` is that of a derivative's base."""
    name = (distribution or "").lower()
    if (own := own_row(name, release)) or name in _WITH_A_ROW:
        return own
    codename = codename or _CODENAMES.get(name, {}).get((release or "").partition(".")[0])
    base = next((row for row in _DEB_SYSTEMS if row.codename == codename), None)
    return replace(base, driver_owner=name) if base and name in _WITH_THEIR_OWN_DRIVER else base


def has_glibc_for_archives(glibc: str | None) -> bool:
    return glibc is not None and numbers(glibc) >= numbers(OTHER.glibc)


def similar_system(distribution: str | None, has_dpkg: bool = False, release: str | None = None) -> OperatingSystem:
    """For reading a host that has no row. Ask it only for traits that all releases of a distribution share."""
    name = (distribution or "").lower()
    if name in _WITH_A_ROW:
        row = next(row for row in SYSTEMS if name in row.distributions)
        predates_dnf = row.uses_rpm and release and numbers(release) < (8,)  # EL7, and Amazon Linux 2
        return replace(OTHER, package_manager=YUM, initramfs_command=_DRACUT) if predates_dnf else row
    usual = _LIKE_DEBIAN if has_dpkg else replace(OTHER, package_manager=DNF)
    return next((row for starts, row in _READ_LIKE.items() if name.startswith(starts)), usual)
