import errno
import itertools
import json
import os
import shutil
from dataclasses import replace as changed

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.prefix_records import Installed

from .conftest import fail_at, killed, snapshot, write_tree

OLD = {"bin/nvcc": b"old", "lib64/a.so": b"a", "doc/gone": b"gone", "swap": b"file"}
NEW = {"bin/nvcc": b"newer", "lib/b.so": b"b", "lib64": "lib", "swap/inner": b"directory"}


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def install(context, home, files, version="1", owner="toolkit", replace=()):
    with tree.staging(context, str(home), 1) as staged:
        write_tree(staged, files)
        tree.switch(context, staged, str(home), owner, Installed(version, "archive"), replace)


def files_of(home):
    return {name: what for name, what in snapshot(home).items() if what is not None and ".gpufleet" not in name}


def test_install_change_and_remove(context, home, tmp_path, strict_umask):
    install(context, home, OLD)
    assert {path.stat().st_mode & 0o044 for path in (home, home / "bin", home / ".gpufleet/toolkit.json")} == {0o044}
    install(context, home, NEW, "2")
    assert (files_of(home), (home / "doc").exists()) == (NEW, False)
    install(context, home, OLD)
    assert (files_of(home), os.listdir(home / ".gpufleet")) == (OLD, ["toolkit.json"])
    assert tree.remove(changed(context, dry=True, changes=[]), str(home), "toolkit")
    assert files_of(home) == OLD
    assert [tree.remove(context, str(home), "toolkit") for _ in range(2)] == [True, False]
    assert snapshot(tmp_path) == {}
    assert context.changes[1::2] == [
        f"install CUDA Toolkit 2 into {home}, in place of 1",
        f"remove CUDA Toolkit 1 from {home}",
    ]


def test_removal_leaves_what_is_not_ours(context, home):
    (home / "doc").mkdir(parents=True)
    install(context, home, OLD)
    write_tree(home, {"bin/mine": b"mine"})
    tree.remove(context, str(home), "toolkit")
    assert snapshot(home) == {"doc": None, "bin": None, "bin/mine": b"mine"}


@pytest.mark.parametrize("owners", [("toolkit", "cudnn"), ("cudnn", "toolkit")])
def test_two_owners_leave_nothing_in_either_order(context, home, tmp_path, owners):
    install(context, home, {"targets/x/lib/cudart": b"rt", "lib64": "targets/x/lib"})
    install(context, home, {"lib64/cudnn": b"nn"}, owner="cudnn")
    assert (home / "targets/x/lib/cudnn").exists()
    tree.remove(context, str(home), owners[0])
    assert tree.broken(context, str(home), owners[1], locked=True) == []
    tree.remove(context, str(home), owners[1])
    assert snapshot(tmp_path) == {}


def test_a_link_out_of_the_prefix_is_never_followed(context, home, tmp_path):
    install(context, home, OLD)
    (home / "lib64").rename(tmp_path / "outside")
    (home / "lib64").symlink_to(tmp_path / "outside")
    with pytest.raises(Refusal, match="not a directory inside"):
        install(context, home, OLD)
    tree.remove(context, str(home), "toolkit")
    assert snapshot(tmp_path / "outside") == {"a.so": b"a"}


@pytest.mark.parametrize("theirs", ["bin/nvcc", "bin", "swap/x"])
def test_foreign_files_go_only_on_request(context, home, theirs):
    before = snapshot(write_tree(home, {theirs: b"theirs", "stray": b"x"}))
    with pytest.raises(Refusal, match="in the way"):
        install(context, home, OLD)
    assert snapshot(home) == before
    install(context, home, OLD, replace=[theirs, "stray"])
    assert files_of(home) == OLD


def test_missing(context, home):
    assert tree.broken(context, str(home), "toolkit", locked=True) == []
    install(context, home, NEW)
    (home / "lib64").unlink()
    (home / "bin/nvcc").write_bytes(b"")
    assert tree.broken(context, str(home), "toolkit", locked=True) == ["bin/nvcc", "lib64"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [({"format": 3}, "newer"), ({"files": {"../x": 1}}, "damaged"), ({"installed": 3}, "damaged"), (None, "damaged")],
)
def test_a_record_that_cannot_be_trusted(context, home, edit, message):
    install(context, home, OLD)
    record = home / ".gpufleet/toolkit.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), **edit}) if edit else "{")
    for call in (lambda: install(context, home, NEW), lambda: tree.remove(context, str(home), "toolkit")):
        with pytest.raises(Refusal, match=message):
            call()
    assert files_of(home) == OLD


def test_nothing_is_left_without_a_switch(context, home, tmp_path):
    with tree.staging(context, str(home), 1) as staged:
        write_tree(staged, OLD)
    with pytest.raises(Refusal, match="free space"), tree.staging(context, str(home), 1 << 60):
        pass
    assert snapshot(tmp_path) == {}


def test_the_wait_for_the_lock_ends(context, home):
    with tree.staging(context, str(home), 0) as staged:
        with pytest.raises(Refusal, match="Another run"):
            install(changed(context, lock_timeout=0), home, OLD)
        assert os.path.isdir(staged)


def test_a_full_disk_at_any_step(context, home, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    install(context, home, OLD)
    before, refused = snapshot(home), 0
    while files_of(home) != NEW:
        try:
            with monkeypatch.context() as patch:
                fail_at(patch, refused, full, ("rename", "fsync"))
                install(context, home, NEW, "2")
        except Refusal as refusal:
            assert "Free some space" in refusal.fix
            assert snapshot(home) == before
            refused += 1
    assert refused > 10


def test_a_kill_at_any_step_of_a_switch_and_of_its_undoing(context, home):
    install(context, home, OLD)
    before = snapshot(home)

    def start():
        with tree.staging(context, str(home), 0):
            pass

    for step in itertools.count():
        if not killed(lambda: install(context, home, NEW, "2"), step):
            break
        committed = (record := tree.recorded(str(home), "toolkit")) and record.installed.version == "2"
        assert tree.broken(context, str(home), "toolkit", locked=True) == []
        killed(start, step % 11)
        start()
        if committed:
            assert (files_of(home), os.listdir(home / ".gpufleet")) == (NEW, ["toolkit.json"])
            shutil.rmtree(home.parent)
            install(context, home, OLD)
        assert snapshot(home) == before
    assert step > 15


def test_a_killed_first_install_is_cleared_by_removal(context, home, tmp_path):
    assert killed(lambda: install(context, home, OLD), 4)
    assert not tree.remove(context, str(home), "toolkit")
    assert snapshot(tmp_path) == {}
