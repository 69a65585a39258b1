"""Real user IDs and places that they can reach. pytest's own tmp_path is closed to them."""

import os
import shutil
import struct
import tempfile
from pathlib import Path

import pytest

APPS, MALLORY = 41001, 41002
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make files of other users")


@pytest.fixture
def public():
    folder = Path(tempfile.mkdtemp(prefix="gpufleet-test-", dir="/var/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


def folder(path, uid=0, mode=0o755, gid=None):
    path.mkdir(parents=True, exist_ok=True)
    os.chown(path, uid, uid if gid is None else gid)
    path.chmod(mode)
    return path


def give(top, uid):
    for path in (top, *top.rglob("*")):
        os.lchown(path, uid, uid)
    return top


def allow_writing(path, uid):
    """As `setfacl -m u:UID:rwx` does."""
    entries = [(1, 7, -1), (2, 7, uid), (4, 5, -1), (0x10, 7, -1), (0x20, 5, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except OSError as error:
        pytest.skip(f"this file system has no ACLs: {error}")
