"""A bundle as one tar file. It is not compressed, as packages are already."""

from __future__ import annotations

import hashlib
import os
import tarfile
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ...module_utils._archives import explaining_damage
from ...module_utils._errors import Refusal
from ...module_utils._formats.bundle_manifest import MANIFEST
from ...module_utils._system import files
from ...module_utils._system.disk import make_directories


def holds_other_things(path: str) -> bool:
    """One that cannot be read is taken for a damaged bundle."""
    with suppress(OSError, Refusal), explaining_damage(path), tarfile.open(path) as archive:
        return bool(names := archive.getnames()) and MANIFEST not in (name.partition("/")[2] for name in names)
    return False


def holds(path: str, top: str, digests: Mapping[str, str]) -> bool:
    """These files and no others, in this order. Reads all of it: a tar file has no checksum of its members."""
    with suppress(OSError, Refusal), explaining_damage(path), tarfile.open(path, "r:") as archive:
        return archive.getnames() == [f"{top}/{name}" for name in digests] and all(
            _member_digest(archive, member) == digest for digest, member in zip(digests.values(), archive)
        )
    return False


def write(path: str, directory: str, names: Iterable[str]) -> None:
    make_directories(os.path.dirname(path))
    with files.replacing(path, None) as stream, tarfile.open(fileobj=stream, mode="w", dereference=True) as archive:
        for name in names:
            archive.add(f"{directory}/{name}", f"{os.path.basename(directory)}/{name}", filter=_without_owner)


def _member_digest(archive: tarfile.TarFile, member: tarfile.TarInfo) -> str | None:
    file, digest = archive.extractfile(member) if member.isfile() else None, hashlib.sha256()
    while file and (chunk := file.read(1 << 20)):
        digest.update(chunk)
    return digest.hexdigest() if file else None


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member
