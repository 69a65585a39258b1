"""dpkg and rpm follow links, so they change no package in a folder of /usr/local that another user can change."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from .._errors import Refusal
from .._probe.damage.package_files import packaged_paths
from .._probe.machine import Machine
from .._probe.trust import exposure

_OF_A_TOOLKIT = re.compile(r"(?:cuda-|libcu(?!dnn)|libn[pv]|gds-)[a-z0-9-]*?\b([0-9]+)-([0-9]+)(?:-config-common)?")


def require_roots_folders(machine: Machine, names: Collection[str], installed: Collection[str], uses_rpm: bool) -> None:
    """Before these packages come, go or are unpacked again. A user's folder that they do not touch is no obstacle."""
    folders = set()
    homes = {
        name: f"/usr/local/cuda-{found[1]}.{found[2]}" for name in names if (found := _OF_A_TOOLKIT.fullmatch(name))
    }
    for home in {home for name, home in homes.items() if name not in installed}:  # their files are not known yet
        folders |= {f"{home}/bin", *machine.glob(f"{home}/targets/*/lib"), *machine.glob(f"{home}/targets/*/include")}
    paths = packaged_paths(machine, homes.keys() & set(installed), uses_rpm)
    folders |= {os.path.dirname(path) for path in paths if path.startswith("/usr/local/")}
    if other := exposure(*map(machine.path, sorted(folders))):
        raise Refusal(
            f"The packages of the toolkit are not changed, because {other}.",
            f"Check that it holds no link that the packages did not make. Then run `chown -h root {other.part}`"
            f" and `chmod go-w {other.part}`.",
        )
