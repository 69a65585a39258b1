"""A build beside another build, and beside a site's own files."""

import os
import random
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle import directory as module
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.directory import Directory

from .test_files import CONTENTS, DEB, section, sha256, tree, update


@pytest.fixture
def directory(tmp_path):
    directory = Directory(str(tmp_path / "bundle"))
    update(directory, "a", CONTENTS)
    return directory


def puller(contents, after=lambda: None):
    def pull(digest, path):
        Path(path).write_bytes(next(data for data in contents.values() if sha256(data) == digest))
        after()

    return pull


def test_a_second_build_for_a_system_says_that_the_first_is_at_work(directory):
    first, second = {"a/one": b"1", "a/two": b"2"}, Directory(directory.path)
    second.lock_timeout = 0

    def interfere():
        with pytest.raises(Refusal, match="Another run"):
            update(second, "a", {"a/other": b"3"})
        update(second, "b", {"b/one": b"4"})

    directory.update("a", section(first), directory.intact(), puller(first, interfere))
    directory.require_intact()
    assert set(tree(directory.path)) == {*first, "b/one", "manifest.json"}


def test_a_file_that_another_build_has_removed_is_not_counted_on(directory):
    intact, wanted = directory.intact(), {"files/x/redistrib_1.json": b'{"a": 1}', "b/one": b"1"}
    with pytest.raises(Refusal, match="Another build"):
        directory.update("b", section(wanted), intact, puller(wanted, lambda: update(directory, "a", {DEB: b"x"})))
    directory.require_intact()
    assert update(directory, "b", wanted)
    directory.require_intact()


def test_builds_and_packs_at_once_see_no_damage(tmp_path):
    start = threading.Barrier(4)

    def build(seed):
        rng, done = random.Random(seed), 0
        start.wait()
        for _ in range(8):
            directory, system = Directory(str(tmp_path / "bundle")), rng.choice("ab")
            contents = {
                f"{system}/index": rng.randbytes(9),
                **{f"files/{n}": b"%d" % n for n in rng.sample(range(5), 3)},
            }
            try:
                done += update(directory, system, contents)
            except Refusal as refusal:
                assert "Another build" in refusal.cause
            directory.pack(str(tmp_path / "site.tar"), dry=False)
            directory.require_intact()
        return done

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(build, range(4)))
    listed = {item.path for row in Directory(str(tmp_path / "bundle")).sections().values() for item in row.files}
    assert set(tree(tmp_path / "bundle")) == {*listed, "manifest.json"}


@pytest.mark.parametrize("kind", ["file", "link", "directory"])
def test_what_a_site_put_in_the_way_is_refused(directory, tmp_path, kind):
    (tmp_path / "theirs").write_bytes(b"theirs")
    place = Path(directory.path, "a/new" if kind == "file" else DEB)
    place.unlink(missing_ok=True)
    {"file": lambda: place.write_bytes(b"theirs"), "link": lambda: place.symlink_to(tmp_path / "theirs")}.get(
        kind, place.mkdir
    )()
    before = tree(tmp_path)
    with pytest.raises(Refusal, match="no build put it there"):
        update(directory, "a", {**CONTENTS, "a/new": b"new"})
    assert tree(tmp_path) == before


def test_a_file_that_was_replaced_stays_when_the_bundle_drops_it(directory):
    Path(directory.path, DEB).write_bytes(b"our own build")
    Path(directory.path, ".incoming/a").mkdir(parents=True)
    Path(directory.path, ".incoming/a/notes").write_bytes(b"notes")
    update(directory, "a", {"a/new": b"new"})
    files = tree(directory.path)
    assert files.pop("manifest.json")
    assert files == {DEB: b"our own build", "a/new": b"new", ".incoming/a/notes": b"notes"}
    assert DEB in directory.warnings[0]


def test_what_an_interrupted_build_had_placed_is_still_ours(directory, monkeypatch):
    replace = os.replace

    def cut_short(source, target, **options):
        if target.endswith("manifest.json") and Path(directory.path, "a/index").exists():
            raise KeyboardInterrupt
        replace(source, target, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module.os, "replace", cut_short)
        update(directory, "a", {"a/index": b"first", "a/dropped": b"dropped"})
    update(directory, "a", {"a/index": b"second"})
    assert set(tree(directory.path)) == {"a/index", "manifest.json"}


def test_rewritten_files_keep_their_modes_and_links(directory, tmp_path):
    (tmp_path / "site.tar").symlink_to("real.tar")
    directory.pack(str(tmp_path / "site.tar"), dry=False)
    paths = [tmp_path / "real.tar", Path(directory.path, "manifest.json"), Path(directory.path, "a/InRelease")]
    for path in paths:
        path.chmod(0o640)
    update(directory, "a", {**CONTENTS, "a/InRelease": b"newer"})
    assert directory.pack(str(tmp_path / "site.tar"), dry=False)
    assert (tmp_path / "site.tar").is_symlink() and {path.stat().st_mode & 0o777 for path in paths} == {0o640}


def test_a_tar_file_of_other_things_is_not_overwritten(directory, tmp_path):
    with tarfile.open(tmp_path / "backup.tar", "w") as archive:
        archive.add(__file__, "home/thesis.tex")
    with pytest.raises(Refusal, match="holds other files"):
        directory.check_tar_path(str(tmp_path / "backup.tar"))


@pytest.mark.parametrize("size", [2**62, 2**80])
def test_a_tar_file_with_a_damaged_header_is_written_again(directory, tmp_path, size):
    entry = tarfile.TarInfo("bundle/manifest.json")
    entry.type, entry.size = tarfile.XHDTYPE, size
    (tmp_path / "site.tar").write_bytes(entry.tobuf(tarfile.GNU_FORMAT) + bytes(2048))
    path = directory.check_tar_path(str(tmp_path / "site.tar"))
    assert directory.pack(path, dry=False) and not directory.pack(path, dry=False)


def test_the_draft_of_a_killed_pack_goes_even_where_the_tar_file_is_whole(directory, tmp_path):
    directory.pack(str(tmp_path / "site.tar"), dry=False)
    (draft := tmp_path / ".gpufleet0123456789ab~").write_bytes(b"half a bundle")
    assert not directory.pack(str(tmp_path / "site.tar"), dry=True) and draft.exists()
    assert not directory.pack(str(tmp_path / "site.tar"), dry=False) and not draft.exists()
