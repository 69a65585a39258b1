"""The users and groups that an access control list allows to write."""

from __future__ import annotations

import grp
import os
import pwd
import struct
from collections.abc import Iterator
from contextlib import suppress

Writers = tuple[list[int], list[int]]  # user IDs, group IDs

_USER, _OWNING_GROUP, _GROUP, _WRITE = 2, 4, 8, 2
# RFC 7530, section 6.2.1. The rights: write, append, delete a child, delete, change the ACL, change the owner.
_NFS_ALLOW, _NFS_INHERIT_ONLY, _NFS_GROUP = 0, 0x8, 0x40
_NFS_CHANGES = 0x2 | 0x4 | 0x40 | 0x10000 | 0x40000 | 0x80000


def posix_writers(path: str, owning_group: int) -> Writers:
    """Who may write to a path whose group bits allow it. With an ACL, those bits are only its mask."""
    try:
        acl = os.getxattr(path, "system.posix_acl_access")
    except OSError:
        return [], [owning_group]
    entries = [(tag, who) for tag, rights, who in struct.iter_unpack("<HHI", acl[4:]) if rights & _WRITE]
    groups = [who if tag == _GROUP else owning_group for tag, who in entries if tag in (_GROUP, _OWNING_GROUP)]
    return [who for tag, who in entries if tag == _USER], groups


def nfs4_writers(path: str) -> Writers:
    """The named writers that this host knows. The mode shows only OWNER@, GROUP@ and EVERYONE@."""
    users: list[int] = []
    groups: list[int] = []
    for kind, flags, rights, who in _nfs4_entries(path):
        if kind != _NFS_ALLOW or flags & _NFS_INHERIT_ONLY or not rights & _NFS_CHANGES or who.endswith("@"):
            continue
        found, look_up = (groups, grp.getgrnam) if flags & _NFS_GROUP else (users, pwd.getpwnam)
        for name in (who, who.rpartition("@")[0]):
            with suppress(KeyError):
                found.append(int(name) if name.isdecimal() else look_up(name)[2])
                break
    return users, groups


def _nfs4_entries(path: str) -> Iterator[tuple[int, int, int, str]]:
    try:
        acl, start = os.getxattr(path, "system.nfs4_acl"), 4
    except OSError:
        return
    for __ in range(int.from_bytes(acl[:4], "big")):
        kind, flags, rights, length = struct.unpack_from(">4I", acl, start)
        start += 16
        yield kind, flags, rights, os.fsdecode(acl[start : start + length].rstrip(b"\0"))
        start += length + -length % 4
