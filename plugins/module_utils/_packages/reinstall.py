"""Unpacks installed packages again, at the versions that they have."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping

from .._errors import BundleFault
from .._text import some
from .apt.clashes import check_files, read_contents
from .installer import Installer
from .kept_edits import edits_kept
from .manager import require_room_to_unpack
from .package_folders import require_roots_folders


def reinstall(installer: Installer, names: Collection[str], source: str | None) -> None:
    """Installed packages, at exactly their versions: all of them or none. `source` is that of `Manager.index`."""
    versions = {package.name: package.version for package in installer.packages if package.name in names}
    if not versions or not installer.may_repair:
        return
    require_roots_folders(installer.machine, versions, installer.names, installer.system.uses_rpm)
    installer.manager.index(source)
    paths = fetch_again(installer, versions)
    if gone := [f"{name} {version}" for name, version in sorted(versions.items()) if name not in paths]:
        where = "the bundle lacks" if installer.staged.bundle else "no repository has"
        raise BundleFault(
            f"A package has to be installed again, and {where} {', '.join(gone)}.",
            "Put that version on the mirror or in the bundle, or move to another one with the playbook upgrade.",
        )
    unpack_again(installer, paths)


def fetch_again(installer: Installer, versions: Mapping[str, str]) -> dict[str, str]:
    """After `index`: the paths by name of those that a repository has. A dry run only asks, and has empty paths."""
    manager = installer.manager
    if not versions:
        return {}
    if not installer.ledger.dry:
        return manager.fetch(versions, f"{installer.staged.scratch}/again")
    offered = {row.name: row.version for row in manager.versions(versions) if versions[row.name] == row.version}
    manager.prepare(offered)
    return dict.fromkeys(offered, "")


def unpack_again(installer: Installer, paths: Mapping[str, str], with_settings: bool = False) -> None:
    """Holds and edited settings stay. A deleted setting comes back on apt only `with_settings`."""
    manager, names = installer.manager, sorted(paths)
    command = ["dpkg", "--force-confdef", "--force-confold", *(["--force-confmiss"] * with_settings), "--install"]
    if installer.system.uses_rpm:
        command = ["rpm", "--upgrade", "--replacepkgs"]

    def unpack() -> None:
        require_room_to_unpack(max(map(os.path.getsize, paths.values())))
        manager.wait_for_locks()
        if not installer.system.uses_rpm:
            check_files(installer.shell, installer.machine, read_contents(installer.shell, list(paths.values())), ())
        held = manager.held().intersection(names)
        try:
            installer.shell.require(*command, *(paths[name] for name in names))
        finally:
            if lost := held - manager.held():  # dpkg takes a file that it is given for the end of a hold
                manager.hold({package.name: package.version for package in installer.packages if package.name in lost})

    if names:
        with edits_kept(installer, names):
            installer.ledger.act(f"reinstall {some(names)}", unpack)
