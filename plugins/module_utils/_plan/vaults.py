"""Where Rocky and Alma keep the headers of a kernel that their repositories have dropped."""

from __future__ import annotations

import re

from .._catalog.systems import EL8_MINOR_BY_KERNEL_BUILD, NVIDIA_IN_CHINA, VAULTS
from .._options.upstreams import Location, Upstreams
from .._probe.model import System


def release_of_kernel(kernel: str, host_release: str) -> str | None:
    """An updated host says 9.6 while it still runs a kernel of 9.4, so the kernel's own name comes first."""
    if tag := re.search(r"\.el([0-9]+)_([0-9]+)", kernel):
        return ".".join(tag.groups())
    build = re.match(r"4\.18\.0-([0-9]+)\.", kernel)
    if build and build.group(1) in EL8_MINOR_BY_KERNEL_BUILD:
        return EL8_MINOR_BY_KERNEL_BUILD[build.group(1)]
    return host_release if re.fullmatch(r"[0-9]+\.[0-9]+", host_release) else None


def vault_repositories(upstreams: Upstreams, system: System, kernel: str) -> list[list[Location]]:
    """For each server, the repositories that may have the kernel's headers. The likeliest come first."""
    vault, release = VAULTS.get(system.distribution or ""), release_of_kernel(kernel, system.release or "")
    if not vault or not release:
        return []
    part = f"{release}/{'BaseOS' if release.startswith('8.') else 'AppStream'}/{system.architecture}"
    # os has a release's last kernels and kickstart its first. The current release is not in the vault yet.
    as_vendor = [f"{vault.earlier}/{part}/os", f"{vault.earlier}/{part}/kickstart", f"{vault.current}/{part}/kickstart"]
    as_mirror = [*as_vendor, f"{part}/os", f"{part}/kickstart"]  # many mirrors hold the vault alone
    if "vault" in upstreams.mirrors:
        servers = [(upstreams.mirrors["vault"], as_mirror)]
    else:
        # A site's mirror of NVIDIA often carries the distribution too, and its hosts may reach nothing else.
        site = upstreams.mirrors.get("nvidia")
        servers = [(site, as_mirror)] if site and site.url != NVIDIA_IN_CHINA else []
        servers.append((Location(vault.server), as_vendor))
    return [[server.below(path) for path in paths] for server, paths in servers]
