"""Whether other hosts may use a directory: this host mounts it from elsewhere, or exports it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from .machine import Machine

_NETWORK = re.compile(r"nfs4?|cifs|smb3|afs|lustre|gpfs|beegfs|ceph|wekafs|panfs|ocfs2|gfs2|virtiofs|9p|fuse\..+")
# What is set up, and what is in force: exportfs and ZFS also export without the first.
_EXPORTS = ("/etc/exports", "/etc/exports.d/*.exports", "/var/lib/nfs/etab", "/proc/fs/nfs/exports")
_GANESHA = "/etc/ganesha/*.conf"


@dataclass(frozen=True)
class _Mount:
    device: str
    root: str  # within its file system
    point: str
    kind: str


def sharing(machine: Machine, path: str) -> str | None:
    """How it is shared, in words that can follow its name. None where it is this host's alone."""
    path, mounts = machine.resolve(path), _mounts(machine)
    own = _mount_of(path, mounts)
    if own and _NETWORK.fullmatch(own.kind):
        return "is on shared storage"
    names = _names(path, own, mounts) if own else [path]
    for export in _exports(machine):
        if any(_is_inside(name, export) or _is_inside(export, name) for name in names):
            return f"is exported over NFS with {export}"
    return None


def _is_inside(path: str, directory: str) -> bool:
    return f"{path}/".startswith(directory.rstrip("/") + "/")


def _unescaped(text: str) -> str:
    return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda found: bytes([int(found[1], 8)]), os.fsencode(text)))


def _mounts(machine: Machine) -> list[_Mount]:
    rows = (line.split(" ") for line in machine.read("/proc/self/mountinfo").splitlines())
    return [
        _Mount(row[2], _unescaped(row[3]), _unescaped(row[4]), row[row.index("-", 6) + 1])
        for row in rows
        if "-" in row[6:-1]
    ]


def _mount_of(path: str, mounts: list[_Mount]) -> _Mount | None:
    above = [mount for mount in reversed(mounts) if _is_inside(path, mount.point)]  # of equal ones, the last is on top
    return max(above, key=lambda mount: len(mount.point), default=None)


def _names(path: str, own: _Mount, mounts: list[_Mount]) -> list[str]:
    """All paths that lead to it. NFSv4 servers often export a bind mount."""
    within = os.path.normpath(os.path.join(own.root, os.path.relpath(path, own.point)))
    return [
        os.path.normpath(os.path.join(mount.point, os.path.relpath(within, mount.root)))
        for mount in mounts
        if mount.device == own.device and _is_inside(within, mount.root)
    ]


def _exports(machine: Machine) -> list[str]:
    texts = (machine.read(file).replace("\\\n", " ") for pattern in _EXPORTS for file in machine.glob(pattern))
    found = [row for text in texts for row in re.findall(r'(?m)^[ \t]*(?:"(/[^"\n]*)"|(/\S*))', text)]
    for file in machine.glob(_GANESHA):
        found += re.findall(r'(?im)^[^#\n]*\bPath\s*=\s*(?:"(/[^"\n]*)"|(/[^\s;]*))', machine.read(file))
    return [machine.resolve(_unescaped(quoted or bare).replace("\0", "")) for quoted, bare in found]
