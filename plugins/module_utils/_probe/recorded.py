"""The homes that this host's install record names. They are read wherever they are, with no search path."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

from .._stored import CANNOT_READ, load_stored
from .cuda.toolkits import DEFAULT_LINK
from .machine import Machine
from .prefix_records import CUDNN, DIRECTORY, TOOLKIT
from .trust import exposure

RECORD_PATH = "/var/lib/gpufleet/installed.json"
KEPT_GPU_SETTINGS = "/var/lib/gpufleet/gpu-settings-wanted.json"
FORMAT = 1
ENVIRONMENT_IN = "venv-in-"  # before a path, the name of a virtual environment's entry
PARAMETERS = "/etc/modprobe.d/zz-gpufleet-nvidia.conf"  # the last value wins, and the vendors' files set some too
PEERMEM = "/etc/modules-load.d/gpufleet-nvidia-peermem.conf"
KERNEL_PIN = "/etc/default/grub.d/zz-gpufleet-kernel.cfg"


@dataclass(frozen=True)
class RecordedHome:
    path: str  # it may be gone
    owner: str  # toolkit or cudnn
    version: str | None
    packaged: bool = False


def recorded_homes(machine: Machine) -> tuple[RecordedHome, ...] | None:
    """None for a record that is there and cannot be read."""
    try:
        return tuple(home for name, entry in recorded_components(machine) if (home := _home(name, entry)))
    except CANNOT_READ:
        return None


def recorded_environments(machine: Machine) -> list[str]:
    """The paths of the virtual environments that this host has made, or found in a shared directory."""
    try:
        names = [name for name, __ in recorded_components(machine)]
    except CANNOT_READ:
        return []
    return [name.removeprefix(ENVIRONMENT_IN) for name in names if name.startswith(f"{ENVIRONMENT_IN}/")]


def is_left_to_a_user(machine: Machine, home: str) -> bool:
    """Whether it lies where root looks unasked, another user can change it, and this host does not rely on it."""
    is_searched = home.startswith(("/usr/local/", "/opt/"))
    if os.geteuid() or not is_searched or not exposure(f"{machine.root}{home}/{DIRECTORY}"):
        return False
    relied_on = (DEFAULT_LINK, *(row.path for row in recorded_homes(machine) or ()))
    return home not in map(machine.resolve, relied_on)


def recorded_packages(machine: Machine, only_roots: bool = False) -> list[str]:
    """The packages that we installed. The roots stand for a whole component."""
    key = "roots" if only_roots else "packages"
    try:
        return [str(name) for __, entry in recorded_components(machine) for name in entry.get(key) or ()]
    except CANNOT_READ:
        return []


def recorded_components(machine: Machine) -> list[tuple[str, Any]]:
    """The entries of the record as they are stored, by name. Raises one of CANNOT_READ."""
    if not machine.exists(RECORD_PATH):
        return []
    return sorted(load_stored(machine.read(RECORD_PATH), RECORD_PATH, FORMAT)["components"].items())


def _home(component: str, entry: Any) -> RecordedHome | None:
    wanted = entry.get("wanted") or {}
    path, version = wanted.get("home"), wanted.get("version")
    version = version if isinstance(version, str) else None
    if isinstance(path, str) and path.startswith("/") and "\0" not in path:
        return RecordedHome(path, CUDNN if component.startswith(CUDNN) else TOOLKIT, version)
    # cuda-compat or a compiler beside someone else's toolkit does not make that toolkit ours.
    metas = [name for name in entry.get("roots") or () if re.match(r"cuda-(?!compat-)", name)]
    if metas and re.fullmatch(r"cuda-[0-9]+\.[0-9]+", component):
        return RecordedHome(f"/usr/local/{component}", TOOLKIT, version, packaged=True)
    return None
