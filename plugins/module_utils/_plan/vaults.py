"""The addresses at which to look for a vault, on the distribution's server or on a site's mirror."""

from __future__ import annotations

from .._catalog.systems import NVIDIA_IN_CHINA
from .._catalog.vaults import VAULTS, headers_repository, release_of_kernel
from .._options.upstreams import Location, Upstreams
from .._probe.model import System


def vault_repositories(upstreams: Upstreams, system: System, kernel: str) -> list[list[Location]]:
    """For each server, the repositories that may have the kernel's headers. The likeliest come first."""
    vault, release = VAULTS.get(system.distribution or ""), release_of_kernel(kernel, system.release or "")
    if not vault or not release:
        return []
    part = f"{release}/{headers_repository(release)}/{system.architecture}"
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
