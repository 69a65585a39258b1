"""conda itself deletes and overwrites whatever has the name of a package's file."""

import hashlib
import json
import os

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda import edits

from .test_conda import ensure, home, names, remove  # noqa: F401

# ruff: noqa: F811


def with_hashes(home):
    """As the real tools list their files."""
    for path in home.glob("conda-meta/*.json"):
        package = json.loads(path.read_text())
        row = {"path_type": "hardlink", "sha256": hashlib.sha256(b"").hexdigest(), "size_in_bytes": 0}
        package["paths_data"] = {"paths": [{"_path": name, **row} for name in package["files"]]}
        path.write_text(json.dumps(package))


def test_removal_leaves_an_edited_file(home):
    ensure(home)
    with_hashes(home)
    (home / "gcc").write_text("my wrapper\n")
    assert "gcc" in remove(home).warnings[0]
    assert (names(home), (home / "gcc").read_text(), (home / ".gpufleet").exists()) == (set(), "my wrapper\n", False)


def test_a_repair_keeps_an_edit(home):
    ensure(home)
    meta = home / "conda-meta/gcc-1-0.json"
    meta.write_text(json.dumps({"files": ["gcc", "lost"]}))
    with_hashes(home)
    (home / "gcc").write_text("my wrapper\n")
    assert ensure(home).changes
    assert (home / "gcc").read_text() == "my wrapper\n"


@pytest.mark.parametrize("name", [".gpufleet/set-aside/1/gcc", "conda-meta/pinned"])
def test_an_environment_stays_for_any_file_of_a_users(home, name):
    ensure(home)
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text("mine")
    remove(home)
    assert (home / name).read_text() == "mine"


def test_a_folder_that_was_there_stays(home):
    home.mkdir()
    ensure(home)
    remove(home)
    assert os.listdir(home) == []


def test_a_release_that_the_user_installed_since_stays(home):
    ensure(home, "cudnn")
    (home / "conda-meta/cudnn-9.10.2.21-0.json").rename(home / "conda-meta/cudnn-9.12.0.46-0.json")
    assert "cudnn" in remove(home, "cudnn").warnings[0]
    assert names(home) == {"cudnn", "cuda-version"}


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_file_that_a_package_overwrote_comes_back(home, is_killed):
    (home / "conda-meta").mkdir(parents=True)
    (home / "bin").mkdir()
    (home / "bin/gcc").write_text("my wrapper\n")
    tool = home.parent / "bin/micromamba"
    in_bin = tool.read_text().replace('{home}/{name}"', '{home}/bin/{name}"').replace("[name]}", '["bin/" + name]}')
    tool.write_text(in_bin)
    if is_killed:
        killed_after_the_tool(lambda: ensure(home))
    assert "bin/gcc" in ensure(home).warnings[0]
    assert (home / "bin/gcc").read_text() == ""
    remove(home)
    assert (home / "bin/gcc").read_text() == "my wrapper\n"


def test_what_a_killed_change_had_set_aside_is_named(home):
    ensure(home)
    path = home / ".gpufleet/toolkit.json"
    stored = json.loads(path.read_text())
    stored["conda"]["before"] = []
    path.write_text(json.dumps(stored))
    (home / ".gpufleet/set-aside/1").mkdir(parents=True)
    (home / ".gpufleet/set-aside/1/gcc").write_text("my wrapper\n")
    assert ".gpufleet/set-aside" in str(ensure(home).warnings)


def test_the_packages_are_synced_before_the_record_says_that_they_are_installed(home, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.append(os.fstat(file).st_ino), fsync(file)))
    ensure(home)
    before_commit = synced[: len(synced) - synced[::-1].index((home / ".gpufleet/toolkit.json").stat().st_ino)]
    paths = (home / name for name in ("gcc", "conda-meta/gcc-1-0.json", "conda-meta", ""))
    assert [path for path in paths if path.stat().st_ino not in before_commit] == []


def killed_after_the_tool(work):
    child = os.fork()
    if not child:
        try:
            edits._is_same = lambda *_: os._exit(9)
            work()
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


@pytest.mark.parametrize(("first", "then"), [(ensure, ensure), (ensure, remove), (remove, remove), (remove, ensure)])
def test_an_edit_comes_back_after_a_kill(home, first, then):
    ensure(home)
    (home / "conda-meta/gcc-1-0.json").write_text(json.dumps({"files": ["gcc", "lost"]}))
    with_hashes(home)
    (home / "gcc").write_text("my wrapper\n")
    killed_after_the_tool(lambda: first(home))
    assert "set-aside" not in str(then(home).warnings)
    assert ((home / "gcc").read_text(), (home / ".gpufleet/set-aside").exists()) == ("my wrapper\n", False)


def test_a_file_that_was_written_after_the_kill_wins(home):
    ensure(home)
    with_hashes(home)
    (home / "gcc").write_text("my wrapper\n")
    killed_after_the_tool(lambda: remove(home))
    (home / "gcc").write_text("my next wrapper\n")
    assert "set-aside" in str(remove(home).warnings)
    kept = [path.read_text() for path in (home / "gcc", *home.glob(".gpufleet/set-aside/*/gcc"))]
    assert kept == ["my next wrapper\n", "my wrapper\n"]
