"""Unpacks an archive or copies a folder, and lets nothing land outside the destination."""

from __future__ import annotations

import os
import posixpath
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from .._archives import GET_AGAIN, explaining_damage
from .._errors import Refusal
from .._system.disk import explained, is_inside, make_directories, size_text
from .._system.syncing import write_out
from . import members
from .members import Member, Members

MAX_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 32 * 10**9

_OUTLINE_BYTES = 64
_ELF_MACHINES = {3: "x86", 21: "ppc64le", 40: "arm", 62: "x86_64", 183: "aarch64"}
_OTHER_COMPRESSIONS = {b"BZh": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}
# Makes checking a path and creating it one step, for threads that share a destination.
_NAMES = threading.Lock()


def is_web_page(start: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|meta|script|\?xml)", start[:512], re.I))


def login_page(name: str, expected: str) -> Refusal:
    return Refusal(
        f"{name} is an HTML page, most likely a login, and not {expected}.",
        "Log in and download the file in a browser, then give it as src.",
    )


def unpack(path: str, into: str, rename: Callable[[str], str | None]) -> None:
    """`rename` gets each member's path, directories too, without a leading ./ or a closing slash."""
    destination = _Destination(path, os.path.realpath(into), rename)
    with reading(path, skip=destination.root) as found:
        make_directories(into)
        for member in found:
            destination.add(member)


def unpack_outline(path: str, into: str, rename: Callable[[str], str | None], found: Members | None = None) -> None:
    """As `unpack`, with only enough of each file to tell its kind. `found` is for a tar that lies inside `path`."""
    destination = _Destination(path, os.path.realpath(into), rename)
    with explained(f"read {path}"), explaining_damage(path), closing(found or _read(path, "")) as source:
        make_directories(into)
        for member in _checked(path, source):
            chunks = member.chunks() if member.kind == members.FILE else ()
            start = bytes(islice(chain.from_iterable(chunks), _OUTLINE_BYTES))
            destination.add(replace(member, size=len(start), chunks=partial(iter, [start])))


@contextmanager
def reading(path: str, skip: str = "") -> Iterator[Iterator[Member]]:
    """The members, within the limits. Damage that shows while the caller reads them is explained too."""
    with explained(f"unpack {path}"), explaining_damage(path), closing(_read(path, skip)) as found:
        yield _checked(path, found)


def require_architecture(path: str, architecture: str) -> None:
    with explained(f"read {path}"), open(path, "rb") as file:
        require_elf(os.path.basename(path), file.read(20), architecture)


def require_elf(name: str, header: bytes, architecture: str) -> None:
    if len(header) < 20 or not header.startswith(b"\x7fELF"):
        raise _wrong_download(f"{name} is not a Linux program or library.", architecture)
    machine = int.from_bytes(header[18:20], "big" if header[5] == 2 else "little")
    require_built_for(name, _ELF_MACHINES.get(machine, f"ELF machine {machine}"), architecture)


def require_built_for(name: str, built_for: str, architecture: str) -> None:
    if built_for != architecture:
        raise _wrong_download(f"{name} is built for {built_for}, and this host is {architecture}.", architecture)


def _wrong_download(cause: str, architecture: str) -> Refusal:
    return Refusal(cause, f"Use NVIDIA's download for Linux on {architecture}.")


def _checked(path: str, found: Members) -> Iterator[Member]:
    total = 0
    for count, member in enumerate(found, 1):
        total += max(member.size, 0)
        if count > MAX_MEMBERS or total > MAX_UNPACKED_BYTES:
            raise Refusal(
                f"{path} is over the limit of {MAX_MEMBERS} members or {size_text(MAX_UNPACKED_BYTES)} unpacked.",
                "Check that it is the file you meant: none of NVIDIA's is that large.",
            )
        _relative(path, member.name)
        yield member


def _relative(source: str, name: str) -> str:
    if name.startswith("/") or ".." in name.split("/"):
        raise _unsafe(source, f"{name!r}, which would land outside the prefix")
    return posixpath.normpath(name)


def _unsafe(source: str, what: str) -> Refusal:
    return Refusal(f"{source} holds {what}.", "Use the archive as NVIDIA publishes it.")


def _read(path: str, into: str) -> Members:
    if os.path.isdir(path):
        return members.folder_members(os.path.realpath(path), into)
    with open(path, "rb") as file:
        start = file.read(512)
    if start.startswith((b"\xfd7zXZ\0", b"\x1f\x8b")) or start[257:262] == b"ustar":
        return members.tar_members(members.decompressed(path))
    if start.startswith(b"PK"):
        return members.zip_members(path)
    if other := next((name for magic, name in _OTHER_COMPRESSIONS.items() if start.startswith(magic)), None):
        raise Refusal(
            f"{path} is compressed with {other}, which is not supported.",
            "Unpack it with `tar -xf`, and pack it again with `tar -czf`. If that fails, download it again.",
        )
    if is_web_page(start):
        raise login_page(path, "an archive")
    raise Refusal(f"{path} is {'not a tar, tar.gz, tar.xz, zip or wheel' if start else 'empty'}.", GET_AGAIN)


@dataclass
class _Destination:
    source: str
    root: str
    rename: Callable[[str], str | None]

    def add(self, member: Member) -> None:
        place = self._place(member.name)
        if place is None:
            return
        if member.kind == members.SPECIAL:
            raise _unsafe(self.source, f"{member.name!r}, which is a device or a pipe")
        with _NAMES:
            if member.kind == members.DIRECTORY:
                make_directories(self._real(place))
                return
            path = self._clear(place)
            if member.kind == members.SYMLINK:
                os.symlink(self._link_text(member, path), path)
                return
            if member.kind == members.HARD_LINK:
                os.link(self._original(member), path)
                return
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, 0o755 if member.mode & 0o111 else 0o644)
            if write_out(file, member.chunks()) != member.size:
                raise EOFError(f"{member.name} is incomplete")

    def _place(self, name: str) -> str | None:
        name = _relative(self.source, name)
        renamed = self.rename(name) if name != "." else None
        place = _relative(self.source, renamed) if renamed else "."
        return None if place == "." else place

    def _real(self, place: str) -> str:
        path = os.path.realpath(os.path.join(self.root, place))
        if not is_inside(path, self.root):
            raise _unsafe(self.source, f"{place!r}, which would land outside the prefix")
        return path

    def _clear(self, place: str) -> str:
        """A later member of the same name wins, as with tar, and never writes through the earlier one."""
        directory = self._real(posixpath.dirname(place))
        make_directories(directory)
        path = os.path.join(directory, posixpath.basename(place))
        with suppress(FileNotFoundError):
            os.unlink(path)
        return path

    def _link_text(self, member: Member, path: str) -> str:
        # With .. only at the start of each link, no chain of links climbs higher than its text says.
        text = posixpath.normpath(member.link) if ".." in member.link.split("/") else member.link
        if text.startswith("/") or text.split("/").count("..") > os.path.relpath(path, self.root).count("/"):
            raise _unsafe(self.source, f"the link {member.name!r} to {member.link!r}, outside the prefix")
        return text

    def _original(self, member: Member) -> str:
        place = self._place(member.link)
        if place is None or not os.path.isfile(self._real(place)):
            raise _unsafe(self.source, f"the hard link {member.name!r} to {member.link!r}, which is not installed")
        return self._real(place)
