"""Files that come from where others can write: refused, or copied to where nobody can swap them after their check."""

from __future__ import annotations

import atexit
import glob
import os
import shutil
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from .._errors import Refusal
from .._probe.trust import Exposure, account, exposure, exposures, exposures_below, is_among, owner_of
from .._system import scratch
from .._system.accounts import as_root, works_as_another
from .disk import explained, require_room
from .site import Site, default_cache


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
    # As root, tar gives a folder that it unpacks to the vendor's user ID, which is nobody's here.
    uid = os.stat(path).st_uid
    vendor = uid if os.path.isdir(path) and account(uid).name.isdecimal() else 0
    if other := stranger((one for one in exposures_below(path) if not (one.owns and one.uid == vendor)), home):
        raise Refusal(
            f"Root does not install from {path}, because {other}.",
            f"{'Copy' if os.path.isdir(path) else 'Give its checksum, or copy'} it to where only root can write.",
        )


def require_manifests(site: Site, home: str) -> None:
    if site.supply is None:
        require_lists(site.nvidia.url, "compute/*/redist/*.json", home)
    elif manifest := site.supply.manifest:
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
