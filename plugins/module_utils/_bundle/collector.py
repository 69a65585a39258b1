"""What apt and dnf have in common when they gather packages for other hosts."""

from __future__ import annotations

from collections.abc import Iterable

from .._catalog.packages import is_kernel_package
from .._formats.bundle_manifest import Archive
from .._packages.keys import verified_key_file
from .._packages.staged import StagedRepositories
from .gathered_files import GatheredFiles


def is_carried(name: str) -> bool:
    """Headers may depend on their kernel, which the host has and we never install."""
    return not is_kernel_package(name) and not name.startswith("linux-firmware")


def store_keys(
    staged: StagedRepositories, gathered: GatheredFiles, archives: Iterable[Archive], at_hand: list[bytes]
) -> None:
    for role in sorted({archive.role for archive in archives} - {"distro"}):
        repository = staged.upstreams.repository(role, staged.system, staged.architecture)
        gathered.add_key(role, verified_key_file(staged, repository, at_hand), repository.key_urls[0].url)
