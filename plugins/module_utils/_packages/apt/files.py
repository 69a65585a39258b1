"""Where a host keeps apt's sources and keys, ours among them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ..._probe.machine import Machine
from ..._system.ledger_files import text_file

if TYPE_CHECKING:
    from ..._formats.apt_sources import Source

SOURCES = "/etc/apt/sources.list.d/gpufleet-{}.sources"
NON_FREE_SOURCES = "/etc/apt/sources.list.d/gpufleet-non-free.sources"
# The path that cuda-keyring uses: apt stops altogether if someone adds the repository again under another key path.
_CUDA_KEYRING = "/usr/share/keyrings/cuda-archive-keyring.gpg"
CONTAINER_KEYRING = "/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg"
VENDOR_KEYRINGS = {"nvidia": _CUDA_KEYRING, "container": CONTAINER_KEYRING}
OWN_KEYRING = "/usr/share/keyrings/gpufleet-{}.gpg"
CREDENTIALS = "/etc/apt/auth.conf.d/gpufleet-{}.conf"
CA_SETTING = "/etc/apt/apt.conf.d/50gpufleet-{}"
SHIELD = "/etc/apt/preferences.d/00-gpufleet-nvidia"
SHIELD_FILE = text_file(
    "# Below the installed packages, so that an upgrade takes no part of this host's driver from NVIDIA.\n"
    "Package: *\nPin: release o=NVIDIA\nPin-Priority: 99\n"
)


def host_sources(machine: Machine) -> dict[str, str]:
    paths = ["/etc/apt/sources.list", *machine.glob("/etc/apt/sources.list.d/*")]
    return {path: machine.read(path) + "\n" for path in paths if path.endswith((".list", ".sources"))}


def usable_keyring(machine: Machine, path: str) -> bytes:
    """apt reads keys as the user _apt, and passes over one that was saved under a strict umask."""
    return machine.read_bytes(path) if machine.mode(path) & 0o004 else b""


def trusted_keys(machine: Machine, source: Source) -> list[bytes]:
    if "BEGIN PGP" in source.signed_by:
        return [source.signed_by.encode()]
    paths = [path for path in re.split(r"[,\s]+", source.signed_by) if path.startswith("/")]
    paths = paths or ["/etc/apt/trusted.gpg", *machine.glob("/etc/apt/trusted.gpg.d/*")]
    return [usable_keyring(machine, path) for path in paths]
