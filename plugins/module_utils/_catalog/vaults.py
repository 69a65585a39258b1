"""Where Rocky and Alma keep the headers of a kernel that their repositories have dropped."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .systems import UPSTREAMS

# Some first kernels of EL8 do not have their minor release in their name.
_EL8_MINOR_BY_KERNEL_BUILD = {"240": "8.3", "305": "8.4", "348": "8.5", "372": "8.6", "425": "8.7"}


@dataclass(frozen=True)
class Vault:
    server: str
    earlier: str  # the folder with the minor releases that have ended
    current: str


VAULTS = {
    "rocky": Vault(UPSTREAMS["vault"], "vault/rocky", "pub/rocky"),
    "almalinux": Vault("https://repo.almalinux.org", "vault", "almalinux"),
}


def release_of_kernel(kernel: str, host_release: str) -> str | None:
    """An updated host says 9.6 while it still runs a kernel of 9.4, so the kernel's own name comes first."""
    if tag := re.search(r"\.el([0-9]+)_([0-9]+)", kernel):
        return ".".join(tag.groups())
    build = re.match(r"4\.18\.0-([0-9]+)\.", kernel)
    if build and build.group(1) in _EL8_MINOR_BY_KERNEL_BUILD:
        return _EL8_MINOR_BY_KERNEL_BUILD[build.group(1)]
    return host_release if re.fullmatch(r"[0-9]+\.[0-9]+", host_release) else None


def headers_repository(release: str) -> str:
    return "BaseOS" if release.startswith("8.") else "AppStream"
