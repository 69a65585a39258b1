"""Chooses the package installer for a request, and tells what the installers of a dry run would download."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from .._catalog.systems import has_glibc_for_archives
from .._errors import Refusal
from .._options.parsing import NONE
from .._options.placement import Placement
from .._packages.installer import Installer
from .._packages.repositories import remove_repositories
from .._secrets import shown_name, without_login
from .session import Session

T = TypeVar("T")


def installer_for(session: Session, placement: Placement) -> Installer | None:
    """Where the src is a local repository, an installer that sees it. None where a dry run has not got that file."""
    if placement.src is None:
        return session.installer
    from .._download.download import announce_downloads, as_download, obtain

    if session.ledger.dry and ("://" in placement.src or not placement.remote_src):
        if "://" in placement.src and not placement.checksum:
            raise Refusal("A URL as src needs a checksum.", "Give checksum: sha256:... beside it.")
        if download := as_download(placement.src, placement.checksum):
            announce_downloads(session.context, [download])
        session.sources.lacks_a_src = True
        session.ledger.changes.append(f"install from {shown_name(placement.src)}")
        return None
    from .._packages.local_repository import use_local_repository

    installer = session.new_installer()
    installer.packages, installer.drains_first = session.installer.packages, session.installer.drains_first
    use_local_repository(installer, obtain(session.context, placement.src, placement.checksum))
    return installer


def can_remove(session: Session) -> bool:
    """False too where we installed packages, and the host has since become a system whose packages we do not manage."""
    system = session.host.system
    return bool(system.row) or (has_glibc_for_archives(system.glibc) and not session.ledger.record.packages)


def run_removal(session: Session, version: str, removal: Callable[[], T]) -> T | None:
    """Also removes the repositories that nothing needs afterwards. An unsupported system has nothing to remove."""
    if version == NONE or not can_remove(session):
        return None
    outcome = removal()
    if session.privileged:
        remove_repositories(session.installer)
    return outcome


def download_bytes(session: Session) -> int:
    sizes = [*(installer.downloads for installer in session.installers), session.context.downloads]
    return sum(size for downloads in sizes for size in downloads.values())


def confirm_packages(session: Session) -> None:
    """Checks that the repositories that we add have the files of a dry run. Only apt or dnf can log in to others."""
    upstreams = session.sources.upstreams
    urls = {without_login(url) for installer in session.installers for url in installer.staged.package_urls}
    # One mirror may serve several, each with a login of its own.
    folders = {"nvidia": "compute", "container": "libnvidia-container", "epel": "pub/epel", "vault": "vault"}
    bases = [upstreams.base(name).below(folder) for name, folder in folders.items()]
    ours = {url: base for url in sorted(urls) for base in bases if url.startswith(f"{base.url}/")}
    if ours and upstreams.add_repository and not session.sources.bundle_address:
        from .._download.confirm import require_listed

        locations = [replace(base, url=url) for url, base in ours.items()]
        require_listed(session.context, locations, "Synchronise the mirror (gpufleet_mirror), then run again.")


def keep_index(session: Session) -> int | None:
    """Leaves the refreshed package index on the host. Returns the time, for the next modules' index_read_at."""
    if session.sources.check_mode or session.sources.bundle or not session.installers:
        return None
    return int(time.time()) if session.installer.manager.keep_index() else None
