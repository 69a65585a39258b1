"""The systems that we install on, and their repositories.

Sources, read 2026-12: NVIDIA's installation guides and repository keys, the Ubuntu and Debian
package pages, and Fedora's EPEL keys. What a repository holds is only an expectation here, for
planning without a host: at install time the package index decides.
"""

from __future__ import annotations

from dataclasses import dataclass

UPSTREAMS = {
    "nvidia": "https://developer.download.nvidia.com",
    "epel": "https://dl.fedoraproject.org",
    "container": "https://nvidia.github.io",
    "runfile": "https://us.download.nvidia.com",
    "vault": "https://dl.rockylinux.org",  # on Alma, its own server
}
CONTAINER_FINGERPRINT = "C95B321B61E88C1809C4F759DDCAE044F796ECB0"
NVIDIA_IN_CHINA = "https://developer.download.nvidia.cn"

# NVIDIA also has arm64 and aarch64 directories, but they hold the Jetson set.
REPOSITORY_ARCHITECTURES = {"x86_64": "x86_64", "aarch64": "sbsa"}

EPEL_FINGERPRINTS = {
    "8": "94E279EB8D8F25B21810ADF121EA45AB2F86D6A1",
    "9": "FF8AD1344597106ECE813B918A3872BF3228467C",
    "10": "7D8D15CBFC4E62688591FB2633D98517E37ED158",
}

# Some first kernels of EL8 do not have their minor release in their name.
EL8_MINOR_BY_KERNEL_BUILD = {"240": "8.3", "305": "8.4", "348": "8.5", "372": "8.6", "425": "8.7"}


@dataclass(frozen=True)
class Vault:
    server: str
    earlier: str  # the folder with the minor releases that have ended
    current: str


VAULTS = {
    "rocky": Vault(UPSTREAMS["vault"], "vault/rocky", "pub/rocky"),
    "almalinux": Vault("https://repo.almalinux.org", "vault", "almalinux"),
}


@dataclass(frozen=True)
class OperatingSystem:
    family: str  # ubuntu, debian or el
    release: str
    repository: str
    key_file: str | None  # None: not confirmed, so looked for by the fingerprint's last digits
    fingerprint: str | None  # None: not confirmed, so the key file is checked by key_digest
    first_branch: int
    first_cuda: str
    first_cudnn: str
    gcc: int | None  # its default compiler; None: not confirmed
    distro_branches: tuple[int, ...] = ()
    key_digest: str | None = None  # sha256 of the key file without its Version line


_DEB_KEY = ("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
_RPM_KEY = ("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685")
_UBUNTU_26_KEY = (None, "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40")
_DEBIAN_13_KEY = ("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200")
# As the Dockerfile of NVIDIA's CUDA image pins it, read in a third party's copy.
_EL_10_KEY_DIGEST = "afbea87d3b979b3788ef34223aeeb323ade481128e2c133723ae99b8a51368bb"

SYSTEMS = (
    OperatingSystem("ubuntu", "22.04", "ubuntu2204", *_DEB_KEY, 515, "11.7", "8.5", 11, (470, 580, 595)),
    OperatingSystem("ubuntu", "24.04", "ubuntu2404", *_DEB_KEY, 550, "12.5", "9.0", 13, (470, 580, 595)),
    OperatingSystem("ubuntu", "26.04", "ubuntu2604", *_UBUNTU_26_KEY, 595, "13.2", "9.12", None, (580, 595)),
    OperatingSystem("debian", "12", "debian12", *_DEB_KEY, 545, "12.3", "9.0", 12, (470, 535)),
    OperatingSystem("debian", "13", "debian13", *_DEBIAN_13_KEY, 590, "13.1", "9.12", 14, (550,)),
    OperatingSystem("el", "8", "rhel8", *_RPM_KEY, 470, "10.1", "8.0", 8),
    OperatingSystem("el", "9", "rhel9", *_RPM_KEY, 515, "11.7", "8.5", 11),
    OperatingSystem("el", "10", "rhel10", "CDF6BA43.pub", None, 580, "13.0", "9.12", 14, key_digest=_EL_10_KEY_DIGEST),
)

SUPPORTED = "Ubuntu 22.04, 24.04 or 26.04; Rocky, Alma or RHEL 8, 9 or 10; or Debian 12 or 13"
_FAMILIES = {"ubuntu": "ubuntu", "debian": "debian", "rocky": "el", "almalinux": "el", "rhel": "el"}


def find_system(distribution: str | None, release: str | None) -> OperatingSystem | None:
    family = _FAMILIES.get((distribution or "").lower())
    wanted = release if family == "ubuntu" else (release or "").split(".")[0]
    return next((row for row in SYSTEMS if (row.family, row.release) == (family, wanted)), None)
