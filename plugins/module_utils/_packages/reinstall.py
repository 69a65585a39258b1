"""Unpacks installed packages again, at the versions that they have."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .._probe.machine import Machine
from .._text import some
from .apt.clashes import check_files, read_contents
from .kept_edits import edits_kept
from .manager import require_room_to_unpack

if TYPE_CHECKING:
    from .installer import Installer


def fetch_again(installer: Installer, versions: Mapping[str, str]) -> dict[str, str]:
    """After `index`: the paths by name of those that a repository has. A dry run only asks, and has empty paths."""
    manager = installer.manager
    if not versions:
        return {}
    if not installer.ledger.dry:
        return manager.fetch(versions, f"{installer.stage.scratch}/again")
    offered = {row.name: row.version for row in manager.versions(versions) if versions[row.name] == row.version}
    manager.prepare(offered)
    return dict.fromkeys(offered, "")


def unpack_again(installer: Installer, paths: Mapping[str, str], with_settings: bool = False) -> None:
    """Holds and edited settings stay. A deleted setting comes back on apt only `with_settings`."""
    manager, names = installer.manager, sorted(paths)
    command = ["dpkg", "--force-confdef", "--force-confold", *(["--force-confmiss"] * with_settings), "--install"]
    if installer.stage.system.family == "el":
        command = ["rpm", "--upgrade", "--replacepkgs"]

    def unpack() -> None:
        require_room_to_unpack(max(map(os.path.getsize, paths.values())))
        manager.wait_for_locks()
        if command[0] == "dpkg":
            check_files(installer.shell, Machine(), read_contents(installer.shell, list(paths.values())), ())
        held = manager.held().intersection(names)
        try:
            installer.shell.require(*command, *(paths[name] for name in names))
        finally:
            if lost := held - manager.held():  # dpkg takes a file that it is given for the end of a hold
                manager.hold({package.name: package.version for package in installer.packages if package.name in lost})

    if names:
        with edits_kept(installer, names):
            installer.ledger.act(f"reinstall {some(names)}", unpack)
