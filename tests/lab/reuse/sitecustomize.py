"""Loaded by the Ansible commands of a test run, so that they compile each file and pack each module only once."""

import os
import tempfile
import zlib

import lab_bytecode

FOLDER = os.environ["LAB_REUSE"]
make_folder = tempfile.mkdtemp


def share_packed_modules(suffix=None, prefix=None, dir=None):
    """Ansible keeps packed modules in its temporary folder, by name. Another release has modules of the same names."""
    made = make_folder(suffix, prefix, dir)
    if str(prefix).startswith("ansible-local-"):
        shared = f"{FOLDER}/packed-{zlib.crc32(os.environ['ANSIBLE_COLLECTIONS_PATH'].encode())}"
        os.makedirs(shared, exist_ok=True)
        os.symlink(shared, f"{made}/ansiballz_cache")
    return made


tempfile.mkdtemp = share_packed_modules
lab_bytecode.keep_in(f"{FOLDER}/bytecode")
