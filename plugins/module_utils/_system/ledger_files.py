"""The files that the ledger puts on a host, and how it tells that one is still what it put there."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from dataclasses import dataclass, replace

from .._probe.machine import Machine
from . import files

HEADER = "# Managed by gpufleet.nvidia.\n"
STATE = "/var/lib/gpufleet/"
UNKNOWN = "private"  # all that earlier releases recorded of a file with credentials
# What those releases wrote into such a file: apt's login, apt's sources, and dnf's repository.
_AS_RELEASED = (
    r"machine \S+ login \S+ password \S*\n"
    r"|((Types|URIs|Suites|Components|Signed-By|Architectures):.*\n|\n)+"
    r"|\[gpufleet-\w+\]\nname=gpufleet-\w+\nbaseurl=.*\nenabled=1\n(gpgcheck=1|repo_gpgcheck=1\ngpgcheck=0)\n"
    r"gpgkey=.*\nusername=.*\npassword=.*\n?(sslcacert=.*\n?)?(excludepkgs=.*\n)?"
)
# Without our lines in these, the host would not have the driver that was asked for.
_NEEDED = ("/etc/modprobe.d/", "/etc/modules-load.d/", "/etc/dkms/framework.conf.d/")


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = 0o644
    is_link: bool = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def private(self) -> bool:
        return not self.mode & 0o004

    def __str__(self) -> str:
        if self.private:
            return "(holds credentials)\n"
        if self.is_link:
            return f"link to {self.data.decode()}\n"
        return "(binary)\n" if b"\0" in self.data else self.data.decode("utf-8", "replace")


def text_file(text: str, private: bool = False) -> File:
    return File((HEADER + text).encode(), 0o600 if private else 0o644)


def link(target: str) -> File:
    return File(target.encode(), is_link=True)


def read_file(machine: Machine, path: str, follow: bool = False) -> File | None:
    """With `follow`, a link to a file reads as that file."""
    if (target := machine.link(path)) and not (follow and machine.is_file(path)):
        return link(target)
    if not machine.is_file(path):
        return None
    return File(machine.read_bytes(path, sys.maxsize), machine.mode(path))  # a copy has to be whole


def write_file(path: str, file: File | None, like: files.Attributes | None = None, follow: bool = False) -> None:
    """None removes it. A file that exists keeps its attributes, or gets those of `like`.

    Only with `follow` does it write through a link: in a scratch directory, links lead to the host's own files.
    """
    if file is None:
        files.remove(path)
    elif file.is_link:
        files.set_link(path, file.data.decode())
    else:
        if os.path.islink(path) and not (follow and os.path.isfile(path)):
            files.remove(path)
        if not like and file.mode & 0o100 and os.path.isfile(path):  # a script has to run
            like = files.read_attributes(path)
            like = replace(like, mode=like.mode | 0o100)
        private, is_state = file.private and not like and os.path.exists(path), STATE in path
        files.write(path, file.data, file.mode, private=private, like=like, keep_hard_links=not is_state)


def keyed_digest(file: File, secret: bytes) -> str:
    """The record is readable by all, so it holds no hash by which a password could be guessed."""
    return f"{UNKNOWN}:{hashlib.blake2b(file.data, key=secret[:64], digest_size=32).hexdigest()}" if secret else UNKNOWN


def looks_as_released(file: File) -> bool:
    return bool(re.fullmatch(f"{re.escape(HEADER)}({_AS_RELEASED})", file.data.decode("utf-8", "replace")))


def edit_can_stay(path: str, edited: File, ours: File) -> bool:
    """Text with our header is the site's to adjust. A key, or a line that the driver needs, is not."""
    if HEADER.encode() not in ours.data[:100] or (ours.private and not edited.private):
        return False
    needed = {line for line in ours.data.splitlines() if not line.startswith(b"#")}
    return not any(folder in path for folder in _NEEDED) or needed <= set(edited.data.splitlines())
