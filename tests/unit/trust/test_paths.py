"""Who can change a path, and working as that user."""

import grp
import os
import struct
import subprocess
import sys

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe import trust
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.trust import exposure, owner_of
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.accounts import as_account, as_root, worker_for

from .users import APPS, MALLORY, allow_writing, folder, give, needs_root

pytestmark = needs_root


def test_roots_own_path_is_trusted_also_below_a_sticky_folder(public):
    assert exposure(str(public / "not/there")) is None
    assert exposure("/var/tmp/gpufleet-not-there") is None
    assert exposure("/var/tmp").part == "/var/tmp"


@pytest.mark.parametrize(("uid", "gid", "mode"), [(APPS, 0, 0o755), (0, APPS, 0o775), (0, 0, 0o757), (APPS, 0, 0o1777)])
def test_a_folder_far_above_counts(public, uid, gid, mode):
    below = folder(public / "top/a/b")
    folder(public / "top", uid, mode, gid)
    assert exposure(str(below)).part == str(public / "top")


def test_every_hop_of_a_link_counts(public):
    (folder(public / "theirs", MALLORY) / "hop").symlink_to(folder(public / "end"))
    (public / "start").symlink_to("theirs/hop")
    assert exposure(str(public / "end")) is None
    assert exposure(str(public / "start")).uid == MALLORY


def test_a_users_link_in_a_sticky_folder_counts_and_a_loop_ends(public):
    link = folder(public / "tmp", mode=0o1777) / "link"
    link.symlink_to("link")
    assert exposure(f"{link}/below") is None
    os.lchown(link, MALLORY, MALLORY)
    assert exposure(f"{link}/below").uid == MALLORY


@pytest.mark.parametrize(
    ("kind", "flags", "rights", "who", "found"),
    [
        (0, 0, 0x2, str(APPS), (APPS, None)),
        (0, 0, 0x40000, "daemon@example.org", (1, None)),
        (0, 0x40, 0x40, "daemon@example.org", (None, 1)),
        (0, 0, 0x1 | 0x20, str(APPS), None),  # read and execute
        (1, 0, 0x2, str(APPS), None),  # denied
        (0, 0x8 | 0x1, 0x2, str(APPS), None),  # only for new files
        (0, 0, 0x2, "root@example.org", None),
        (0, 0x40, 0x2, "Storage Admins@example.org", None),  # nobody on this host
    ],
)
def test_an_nfs4_acl_counts_whatever_the_mode_says(public, monkeypatch, kind, flags, rights, who, found):
    """The attribute is made after RFC 7530, as only an NFS mount has it."""

    def entry(kind, flags, rights, who):
        return struct.pack(">4I", kind, flags, rights, len(who)) + who.encode() + bytes(-len(who) % 4)

    top, real = str(folder(public / "top")), os.getxattr
    acl = struct.pack(">I", 2) + entry(0, 0, 0x1601A7, "OWNER@") + entry(kind, flags, rights, who)
    monkeypatch.setattr(os, "getxattr", lambda *asked: acl if asked == (top, "system.nfs4_acl") else real(*asked))
    result = exposure(f"{top}/new")
    assert (result and (result.uid, result.gid)) == found


def test_an_acl_counts(public):
    allow_writing(folder(public / "top"), APPS)
    assert exposure(str(public / "top/new")).uid == APPS
    assert owner_of(str(public / "top/new")).uid == APPS


def test_a_users_link_does_not_borrow_another_account(public):
    (folder(public / "theirs", MALLORY) / "link").symlink_to(folder(public / "software", APPS))
    give(public / "theirs", MALLORY)
    assert owner_of(str(public / "theirs/link/cuda")).uid == MALLORY
    assert owner_of(str(folder(public / "theirs/software", APPS))).uid == APPS


def test_root_works_as_the_owner_and_comes_back(public, monkeypatch):
    home, secret = folder(public / "software", APPS), folder(public / "secret", mode=0o700)
    (secret / "only_for_root.py").write_text("VALUE = 7")
    monkeypatch.syspath_prepend(secret)
    groups = os.getgroups()
    with as_account(worker_for(str(home / "cuda"))):
        (home / "file").touch()
        import only_for_root

        with pytest.raises(PermissionError):
            (secret / "file").touch()
        with as_root():
            (secret / "roots").touch()
        status = subprocess.run(["/bin/cat", "/proc/self/status"], capture_output=True, text=True, check=True).stdout
    assert only_for_root.VALUE == sys.modules.pop("only_for_root").VALUE == 7
    assert "Uid:" + f"\t{APPS}" * 4 in status
    assert ((home / "file").stat().st_uid, (secret / "roots").stat().st_uid) == (APPS, 0)
    assert (os.getresuid(), os.getresgid(), os.getgroups()) == ((0, 0, 0), (0, 0, 0), groups)


def test_a_place_that_everyone_can_change_has_no_owner(public):
    with pytest.raises(Refusal, match=r"every user can change .*/open\. Fix: Run `chmod go-w"):
        worker_for(str(folder(public / "open", mode=0o777) / "cuda"))


@pytest.mark.parametrize("members", [[], ["daemon"]])
def test_debians_staff_group_changes_nothing_while_it_is_empty(public, monkeypatch, members):
    """Python's packages have made /usr/local/lib/python3.X so, also where /usr/local is root's."""
    monkeypatch.setattr(grp, "getgrgid", lambda gid: grp.struct_group(("staff", "x", gid, members)))
    assert bool(exposure(str(folder(public / "python3.8", 0, 0o2775, gid=50)))) == bool(members)


@pytest.mark.parametrize(("mount", "is_trusted"), [("ro", True), ("rw", False)])
def test_a_rootless_container_trusts_what_its_host_has_mounted_read_only(public, mount, is_trusted):
    """As it gets nvidia-smi and libcuda, whose owner has no user ID inside."""
    if subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("no user namespaces here")
    (folder(public / "bin") / "nvidia-smi").touch()
    os.chown(smi := public / "bin/nvidia-smi", APPS, APPS)
    code = f"import sys; sys.path = {sys.path}; from {trust.__name__} import exposure; print(exposure('{smi}') is None)"
    script = f'mount --bind -o {mount} {smi} {smi} && "$0" -c "$1"'
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", script, sys.executable, code], capture_output=True, check=True
    )
    assert done.stdout.decode().strip() == str(is_trusted)
