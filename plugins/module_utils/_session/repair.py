"""Installs a package again when it has lost a file."""

from __future__ import annotations

from .._errors import Refusal
from .._packages.installer import Installer
from .._probe.damage.package_files import CONTAINER, DamagedPackage, damaged_packages, part_of
from .session import Session


def damaged_in(installer: Installer, part: str) -> list[DamagedPackage]:
    """The damaged packages of this part, among those that this run has not changed."""
    host = installer.host
    kept = set(host.packages).intersection(row for row in installer.packages if part_of(row) == part)
    return list(damaged_packages(installer.machine, host, sorted(kept, key=lambda row: row.name)) or ())


def repair_packages(session: Session, part: str) -> None:
    """Installs the damaged packages of the toolkits, cuDNN or the container toolkit again."""
    if not session.privileged or not any(part_of(row) == part for row in session.host.packages):
        return
    if not session.system.has_packages:
        return
    installer = session.installer
    if damaged := damaged_in(installer, part):
        by_nvidia = any("nvidia" in row.package.maintainer.lower() for row in damaged)
        reinstall_damaged(installer, damaged, "container" if part == CONTAINER else "nvidia" if by_nvidia else None)


def reinstall_damaged(installer: Installer, damaged: list[DamagedPackage], source: str | None) -> None:
    from .._packages.reinstall import reinstall

    try:
        reinstall(installer, {row.package.name for row in damaged}, source)
    except Refusal as refusal:
        raise Refusal(f"{damaged[0].files[0]} is missing or damaged. {refusal.cause}", refusal.fix) from refusal
