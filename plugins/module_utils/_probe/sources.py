"""What a src holds, whatever its name says, read from a few megabytes of it at most."""

from __future__ import annotations

import hashlib
import io
import os
import re
import stat
import struct
from collections.abc import Iterator
from typing import IO

from .._archives import explaining_damage
from .._errors import Refusal
from .._stored import DAMAGE
from .machine import THIS_MACHINE, Machine

_END = 1 << 20
_SAMPLES, _SAMPLE = 32, 1 << 13
_INSTALLER_HEADER = 8 << 20
_RPM_NAME, _RPM_VERSION = 1000, 1001


def fingerprint(path: str, skip: str = "") -> tuple[str, float] | None:
    """A digest of the src and its newest ctime, or None if it cannot be read. Files below `skip` do not count.

    The digest is the same after any copy, and differs for another release: gzip, xz and zip end with checksums of all
    their content, runfiles and packages start with one, and a library starts with its build ID.
    """
    digest = hashlib.sha256()
    try:
        changed_at = [os.lstat(path).st_ctime, os.stat(path).st_ctime]
        if os.path.isdir(path):
            changed_at = [0.0]
            for name in _cudnn_files(os.path.realpath(path), skip):
                file = os.path.join(path, name)
                digest.update(os.fsencode(name) + b"\0")
                changed_at.append(os.lstat(file).st_ctime)
                if os.path.islink(file):
                    digest.update(os.fsencode(os.path.basename(os.readlink(file))))
                else:
                    digest.update(_sampled(file))
        else:
            digest.update(_sampled(path))
    except (OSError, ValueError):
        return None
    return digest.hexdigest(), max(changed_at)


def _cudnn_files(top: str, skip: str) -> list[str]:
    """Only cuDNN comes as a folder."""
    found = []
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if f"{folder}/{name}" != skip]
        found += [os.path.relpath(f"{folder}/{name}", top) for name in files if name.startswith(("cudnn", "libcudnn"))]
    return sorted(found)


def _sampled(path: str) -> bytes:
    status, digest = os.stat(path), hashlib.sha256()
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb", buffering=_SAMPLE) as file:  # Python 3.14 would read 128 kB for each sample
            for start, size in [(0, status.st_size), *_tar_members(file)]:
                digest.update(b"%d\0" % size)
                for offset, length in _spans(size):
                    file.seek(start + offset)
                    digest.update(file.read(length))
    return digest.digest()


def _spans(size: int) -> list[tuple[int, int]]:
    if size <= 2 * _END:
        return [(0, size)]
    return [(0, _END), *((size // _SAMPLES * number, _SAMPLE) for number in range(1, _SAMPLES)), (size - _END, _END)]


def _tar_members(file: IO[bytes]) -> list[tuple[int, int]]:
    """Each cuDNN file's offset and size. A tar that is not compressed has no checksum of its content."""
    if file.read(512)[257:262] != b"ustar":
        return []
    import tarfile

    file.seek(0)
    try:
        with explaining_damage(file.name), tarfile.open(fileobj=file, mode="r:") as archive:
            return [(member.offset_data, member.size) for member in archive if "cudnn" in member.name]
    except Refusal:
        return []


def installer_release(path: str) -> str | None:
    """The release that a local-repository installer or a driver's runfile holds."""
    start = THIS_MACHINE.read_bytes(path, 1 << 16)
    if start.startswith(b"#!"):
        label = re.search(rb"Driver for Linux-\w+ ([0-9]+(?:\.[0-9]+)+)", start)
        return label[1].decode() if label else None
    try:
        if start.startswith(b"!<arch>\n"):
            name, version = _deb_names(path)
        elif start.startswith(b"\xed\xab\xee\xdb"):
            name, version = _rpm_names(THIS_MACHINE.read_bytes(path, _INSTALLER_HEADER))
        else:
            return None
    except (*DAMAGE, struct.error):
        return None
    told = version if name.startswith("cuda-repo-") else name.partition("-local-repo-")[2].rpartition("-")[2]
    found = re.match(r"[0-9]+(\.[0-9]+)+", told)
    return found.group() if found else None


def _deb_names(path: str) -> tuple[str, str]:
    control = _deb_control(path)
    if control is None:  # Python reads no zstd
        control = Machine(timeout=60).printed("dpkg-deb", "--field", os.path.abspath(path))
    fields = dict(re.findall(r"(?m)^(Package|Version): *(\S+)", control))
    return fields["Package"], fields["Version"]


def _deb_control(path: str) -> str | None:
    import tarfile

    data = next((data for name, data in _ar_members(path) if name.startswith(b"control.tar")), b"")
    try:
        with explaining_damage(path), tarfile.open(fileobj=io.BytesIO(data)) as archive:
            member = next(member for member in archive if os.path.normpath(member.name) == "control")
            file = archive.extractfile(member)
            return file.read(_END).decode("latin-1") if file else None
    except Refusal:
        return None


def _ar_members(path: str) -> Iterator[tuple[bytes, bytes]]:
    offset = 8
    while header := THIS_MACHINE.read_bytes(path, 60, offset):
        size = int(header[48:58])
        if not 0 <= size <= _INSTALLER_HEADER:
            return
        yield header[:16], THIS_MACHINE.read_bytes(path, size, offset + 60)
        offset += 60 + size + size % 2


def _rpm_names(data: bytes) -> tuple[str, str]:
    """After the lead come two headers, each an index and a store: the signature's, padded to 8 bytes, and the tags."""
    entries, size = struct.unpack_from(">8xII", data, 96)
    start = 96 + 16 + 16 * entries + size + -size % 8
    (entries,) = struct.unpack_from(">8xI", data, start)
    store = start + 16 + 16 * entries
    offsets = dict(struct.iter_unpack(">I4xI4x", data[start + 16 : store]))
    name, version = (data[store + offsets[tag] :][:200].partition(b"\0")[0] for tag in (_RPM_NAME, _RPM_VERSION))
    return name.decode(), version.decode()
