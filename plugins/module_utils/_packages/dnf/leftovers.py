"""What an rpm transaction leaves when it is killed or the disk fills up. dnf has no command that finishes one."""

from __future__ import annotations

import os
import re
from collections import Counter
from functools import partial

from ..._catalog.packages import companion_of
from ..._version import starts_with, upstream
from ..installer import Installer
from ..reinstall import fetch_again, unpack_again

_BUILDS = "%{INSTALLTID} %{NAME}.%{ARCH} %{VERSION} %{NEVRA}\n"
_DAMAGED = re.compile(r"^(missing|..5\S+|....L\S+) +/", re.MULTILINE)  # settings have a letter before their path


def _ours(installer: Installer, component: str) -> list[str]:
    """Less the kernels' headers, of which several builds coexist."""
    names = installer.names.intersection(installer.ledger.record.entry(component).packages)
    return sorted(name for name in names if not name.startswith("kernel"))


def erase_replaced(installer: Installer, component: str) -> None:
    """rpm installs all new builds before it erases an old one, so both can be listed."""
    listed = Counter(package.name for package in installer.packages)
    twice = [name for name in _ours(installer, component) if listed[name] > 1]
    if not twice:
        return
    wanted = installer.ledger.record.entry(component).wanted.version
    rows = map(str.split, installer.shell.require("rpm", "--query", "--queryformat", _BUILDS, *twice).splitlines())
    ranked = sorted(
        (bool(wanted and starts_with(upstream(version), wanted)), int(transaction), package, build)
        for transaction, package, version, build in rows
    )
    kept = {package: build for *__, package, build in ranked}
    if builds := [build for *__, build in ranked if build not in kept.values()]:
        erase = partial(installer.shell.require, "rpm", "--erase", "--nodeps", *builds)
        installer.ledger.act(f"erase what an interrupted rpm had replaced: {', '.join(builds)}", erase)


def restore_files(installer: Installer, component: str) -> None:
    """rpm writes a package's files before its entry, so the listed build may have another's. Needs the index."""
    shell, names = installer.shell, _ours(installer, component)
    paths = set(shell.run("rpm", "--query", "--list", *names).stdout.splitlines()) if names else set()
    for folder in filter(os.path.isdir, {os.path.dirname(path) for path in paths}):
        for path in (f"{folder}/{name}" for name in os.listdir(folder)):
            if re.fullmatch(r".+;[0-9a-f]{8}", path) and path[:-9] in paths and not os.path.isdir(path):
                os.unlink(path)  # half unpacked, and up to a GB
    damaged = {
        package.name: package.version
        for package in installer.packages
        # Sites edit Fabric Manager's settings, which lie outside /etc.
        if package.name in names
        and not companion_of(package.name)
        and _DAMAGED.search(shell.run("rpm", "--verify", "--nodeps", "--noscripts", package.name).stdout)
    }
    unpack_again(installer, fetch_again(installer, damaged))
