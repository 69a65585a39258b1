"""Gives a file what a site may have set on it, and reads that back."""

import os
import struct

import pytest

ACL = "system.posix_acl_access"
OWNER, GROUP, READER = 4201, 4202, 4203
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give files to other users")


def acl_with_reader(uid=READER):
    """`setfacl -m u:UID:r` on a file of mode 600, as the kernel stores it."""
    nobody = 0xFFFFFFFF
    entries = [(0x01, 6, nobody), (0x02, 4, uid), (0x04, 0, nobody), (0x10, 4, nobody), (0x20, 0, nobody)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def restrict(path):
    if os.geteuid() == 0:
        os.chown(path, OWNER, GROUP)
    try:
        os.setxattr(path, ACL, acl_with_reader())
        os.setxattr(path, "user.site", b"ticket 7")
    except OSError:
        pytest.skip("this file system has no ACLs")
    return attributes(path)


def attributes(path):
    found = os.stat(path)
    return found.st_uid, found.st_gid, found.st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}
