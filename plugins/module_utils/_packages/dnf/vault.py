"""Kernel headers from the vault of Rocky or Alma, for one transaction."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import cast

from ..._catalog.systems import NVIDIA_IN_CHINA
from ..._catalog.vaults import VAULTS, headers_repository, release_of_kernel
from ..._options.upstreams import Location, Upstreams
from ..._plan.driver_requests import kernel_headers
from ..._probe.model import Package, System
from ..manager import Manager
from ..staged import StagedRepositories
from .manager import Dnf


def stage_vaults(
    manager: Manager,
    staged: StagedRepositories,
    system: System,
    kernels: Sequence[str],
    installed: Sequence[Package] = (),
    with_headers: Collection[str] = (),
) -> None:
    """Afterwards the index also has those headers of these kernels that only a vault offers."""
    offered = {(row.name, row.version) for row in manager.index(None)}
    if staged.bundle or not staged.upstreams.add_repository:
        return
    wanted = {kernel: list(kernel_headers(staged.system, kernel, installed).items()) for kernel in kernels}
    # dkms needs kernel-devel-matched of any one installed kernel, even where the headers are there already.
    has_dkms = any(package.name == "dkms" for package in installed)
    has_match = has_dkms or any(offered.issuperset(matched) for __, *matched in wanted.values())
    for kernel, (headers, *matched) in wanted.items():
        lacks_headers = headers not in offered and kernel not in with_headers
        if has_match and not lacks_headers:
            continue
        name, version = headers if lacks_headers else matched[0]
        servers = vault_repositories(staged.upstreams, system, kernel)
        if servers and cast(Dnf, manager).stage_vault(servers, name, str(version)):
            has_match = True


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
        mirror = upstreams.mirrors.get("nvidia")
        servers = [(mirror, as_mirror)] if mirror and mirror.url != NVIDIA_IN_CHINA else []
        servers.append((Location(vault.server), as_vendor))
    return [[server.below(path) for path in paths] for server, paths in servers]


def why_not_from_vault(manager: Manager, staged: StagedRepositories) -> tuple[str, str]:
    """The cause, and what to do about it."""
    if not staged.upstreams.add_repository:
        return " gpufleet_add_repository is false, so the vault was not asked.", "enable your copy of the vault"
    failures = "\n".join(dict.fromkeys(cast(Dnf, manager).vault_failures))
    cause = f" The vault could not be asked. {failures}\n" if failures else " The vault does not have them either."
    return cause, "name a copy of the vault that has them with gpufleet_mirror: {vault: URL}"
