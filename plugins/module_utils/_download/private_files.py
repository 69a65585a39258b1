"""Files that come from where others can write: refused, or copied to where nobody can swap them after their check."""

from __future__ import annotations

import atexit
import glob
import os
import re
import shutil
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from .._errors import Refusal
from .._probe.machine import THIS_MACHINE
from .._probe.trust import Exposure, exposure, exposures, exposures_below, is_among, owner_of
from .._system import scratch
from .._system.accounts import as_root, works_as_another
from .._system.disk import explained, is_inside, require_room
from .context import RunContext, default_cache

_SUBORDINATE_IDS = ("/etc/subuid", "/etc/subgid")


def stranger(found: Iterable[Exposure], home: str = "") -> Exposure | None:
    """The first who is not trusted with what root installs into `home`.

    Trusted are its owner, and the login that became root, which has handed root this very program.
    """
    with as_root():
        if os.geteuid() != 0:
            return None
        login, owner = os.environ.get("SUDO_UID", ""), owner_of(home) if home else None
        trusted = [*([int(login)] if login.isdecimal() else []), *([owner.uid] if owner else [])]
        return next((one for one in found if not is_among(one, trusted)), None)


def require_source(path: str, home: str) -> None:
    """For what no checksum vouches for."""
    is_folder = os.path.isdir(path)
    found = (one for one in exposures_below(path) if not (is_folder and _is_left_by_tar(one, path)))
    if other := stranger(found, home):
        raise Refusal(
            f"Root does not install from {path}, because {other}.",
            f"{'Copy' if is_folder else 'Give its checksum, or copy'} it to where only root can write.",
        )


def _is_left_by_tar(found: Exposure, folder: str) -> bool:
    """As root, tar keeps the vendor's IDs. They are nobody's here, unless a user may take them in a container."""
    number = found.uid if found.owns else found.gid
    status = os.stat(folder)
    is_unpacked = is_inside(found.part, os.path.realpath(folder)) or number in (status.st_uid, status.st_gid)
    is_unused = number is not None and found.name.isdecimal() and not any(number in ids for ids in _subordinate_ids())
    return is_unpacked and is_unused


def _subordinate_ids() -> list[range]:
    text = "\n".join(map(THIS_MACHINE.read, _SUBORDINATE_IDS))
    return [range(int(first), int(first) + int(count)) for first, count in re.findall(r":([0-9]+):([0-9]+)", text)]


def require_key_file(option: str, path: str) -> None:
    """A CA or a signing key: whoever can swap it decides what this host trusts."""
    if other := stranger(exposures(path)):
        raise Refusal(f"Root does not use {option}, because {other}.", f"Copy {path} to where only root can write.")


def require_manifests(context: RunContext, home: str) -> None:
    if context.supply is None:
        require_lists(context.nvidia.url, "compute/*/redist/*.json", home)
    elif manifest := context.supply.manifest:
        folder, __, name = manifest.url.rpartition("/")
        require_lists(folder, name, home)


def require_lists(address: str, pattern: str, home: str) -> None:
    """Archives have no signatures, so whoever can change the lists of their checksums decides what is installed."""
    path = unquote(urlsplit(address).path) if address.startswith("file:") else address
    lists = glob.glob(f"{glob.escape(path)}/{pattern}") if path.startswith("/") else []
    if other := stranger((found for one in lists for found in exposures(one)), home):
        raise Refusal(
            f"Root does not trust the checksums in {path}, because {other}.",
            "Keep it where only root can write, or serve it from a URL.",
        )


def private_folder() -> str:
    """It goes when this process ends."""
    folder = scratch.new_folder()
    atexit.register(scratch.remove, folder)
    return folder


def private_copy(path: str) -> str:
    with explained(f"copy {path} to {scratch.TOP}"):
        copy = os.path.join(private_folder(), os.path.basename(os.path.abspath(path)))
        if os.path.isdir(path):
            return str(shutil.copytree(path, copy, symlinks=True))
        require_room(os.path.dirname(copy), os.path.getsize(path))
        return str(shutil.copyfile(path, copy))


def readable(path: str) -> str:
    """The same content for the user as whom we work now, to whom root's cache or src may be closed."""
    if not works_as_another() or _may_read(path):
        return path
    uid, gid = os.geteuid(), os.getegid()
    with as_root():
        if stranger(exposures(path)):  # a user's link could lead to any of root's files
            return path
        copy = private_copy(path)
        for folder, __, names in os.walk(os.path.dirname(copy), topdown=False):
            for name in (*names, ""):
                os.lchown(os.path.join(folder, name), uid, gid)
    return copy


def _may_read(path: str) -> bool:
    inside = (f"{folder}/{name}" for folder, folders, files in os.walk(path) for name in (*folders, *files))
    return os.access(path, os.R_OK) and all(os.access(one, os.R_OK) or os.path.islink(one) for one in inside)


def roots_folder(cache: str, name: str) -> str:
    """A folder of the cache for what root hands to apt or dnf, or keeps from one run to the next."""
    is_shared = os.geteuid() == 0 and exposure(cache, f"{cache}/{name}")
    return f"{default_cache() if is_shared else cache}/{name}"
