"""The one way to write a file."""

import errno
import os
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import files

from .attributes import OWNER, acl_with_reader, as_root, attributes, restrict


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_text("the old text")
    return tmp_path / "file"


def test_a_rewrite_keeps_links_and_attributes(tmp_path, file):
    before = restrict(file)
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/link").symlink_to("../file")
    files.write(str(tmp_path / "etc/link"), b"new")
    assert (file.read_text(), attributes(file), os.readlink(tmp_path / "etc/link")) == ("new", before, "../file")
    assert sorted(os.listdir(tmp_path)) == ["etc", "file"]


@pytest.mark.parametrize(("keep", "second"), [(True, "new"), (False, "the old text")])
def test_a_second_name(tmp_path, file, keep, second):
    os.link(file, tmp_path / "second")
    files.write(str(file), b"new", keep_hard_links=keep)
    assert (file.read_text(), (tmp_path / "second").read_text()) == ("new", second)


def test_a_mount_point_is_written_in_place(tmp_path, file, monkeypatch):
    def busy(*args, **kwargs):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(os, "replace", busy)
    files.write(str(file), b"new")
    assert (file.read_text(), os.listdir(tmp_path)) == ("new", ["file"])


def test_the_default_acl_of_the_directory_adds_no_reader(tmp_path, file):
    before = attributes(file)
    os.setxattr(tmp_path, "system.posix_acl_default", acl_with_reader())
    files.write(str(file), b"new")
    assert attributes(file) == before


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o640, 0o640)])
def test_credentials_are_not_for_everyone(file, before, after):
    file.chmod(before)
    files.write(str(file), b"password", private=True)
    assert file.stat().st_mode & 0o777 == after


def test_another_programs_draft_gets_the_files_attributes(tmp_path, file):
    before = restrict(file)
    (tmp_path / "draft").write_text("new")
    files.move_into_place(str(tmp_path / "draft"), str(file))
    assert (file.read_text(), attributes(file), os.listdir(tmp_path)) == ("new", before, ["file"])


def test_a_failure_leaves_the_old_file(tmp_path, file):
    with pytest.raises(KeyError), files.replacing(str(file)) as stream:
        stream.write(b"half")
        raise KeyError
    assert (file.read_text(), os.listdir(tmp_path)) == ("the old text", ["file"])


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to(tmp_path / "pipe")
    with pytest.raises(Refusal, match="not a regular file"):
        files.write(str(tmp_path / "link"), b"new")


@as_root
@pytest.mark.parametrize(("target", "path"), [("file", "link"), (".", "link/file"), (".", "link/new/file")])
def test_root_follows_a_users_link_only_to_what_that_user_owns(tmp_path, file, target, path):
    (tmp_path / "link").symlink_to(target)
    os.lchown(tmp_path / "link", OWNER, OWNER)
    with pytest.raises(Refusal, match="belongs to uid"):
        files.write(str(tmp_path / path), b"new")
    assert (file.read_text(), sorted(os.listdir(tmp_path))) == ("the old text", ["file", "link"])


def test_a_copy_has_the_same_readers_and_replaces_no_other(file):
    before = restrict(file)
    first = files.keep_copy(str(file))
    assert files.keep_copy(str(file)) == first
    file.write_text("a later edit")
    announced = files.copy_name(str(file))
    assert files.keep_copy(str(file)) == announced
    assert [Path(name).read_text() for name in (first, announced)] == ["the old text", "a later edit"]
    assert attributes(first) == before


def killed_while_writing(path):
    if not (pid := os.fork()):
        with files.replacing(str(path)) as stream:
            stream.write(b"half")
            os._exit(0)
    os.waitpid(pid, 0)


def test_the_next_write_removes_the_draft_of_one_that_was_killed(tmp_path, file):
    killed_while_writing(file)
    (tmp_path / ".gpufleetk_3x9qz1~").write_text("as earlier releases named it")
    assert len(os.listdir(tmp_path)) == 3
    files.write(str(tmp_path / "other"), b"new")
    assert sorted(os.listdir(tmp_path)) == ["file", "other"]


def test_a_removal_takes_it_too(tmp_path, file):
    killed_while_writing(file)
    files.remove(str(file))
    assert not os.listdir(tmp_path)


def test_a_draft_that_is_being_written_stays(tmp_path, file):
    with files.replacing(str(file)) as stream:
        stream.write(b"slow")
        files.write(str(tmp_path / "other"), b"new")
    assert file.read_text() == "slow"


@as_root
def test_only_our_own_drafts_go(tmp_path, file):
    names = [".gpufleet0123456789ab~", ".gpufleet~", ".gpufleet-my.notes~"]
    for name in names:
        (tmp_path / name).write_text("theirs")
    os.chown(tmp_path / names[0], 54321, 54321)
    files.write(str(file), b"new")
    assert sorted(os.listdir(tmp_path)) == sorted([*names, "file"])
