"""Files in a prefix that are no longer what was installed: damage is repaired, and the user's files stay."""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.cudnn.archive import ensure_cudnn_archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.damage import file_damage, file_status
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.damage.prefix_changes import find_changes
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine

from .conftest import killed, snapshot, tar_bytes, write_tree
from .test_cudnn_archive import header

LIBRARY, LINK, HEADER = "lib64/libcudnn.so.9.1.0", "lib64/libcudnn.so.9", "include/cudnn.h"
TEXT = b"int cudnnCreate(void);\n" * 20


@cache
def library(version, padding=50_000):
    with TemporaryDirectory() as folder:
        source = f'const char version[16] = "{version}", filling[{padding}] = "x";'.encode()
        command = ["gcc", "-shared", "-nostdlib", "-Wl,--build-id", "-xc", "-", "-o", f"{folder}/a.so"]
        subprocess.run(command, input=source, check=True)
        return Path(folder, "a.so").read_bytes()


def cudnn(version):
    return {
        HEADER: TEXT,
        "include/cudnn_version.h": header(version),
        "lib64/libcudnn.so": "libcudnn.so.9",
        LINK: f"libcudnn.so.{version}",
        f"lib64/libcudnn.so.{version}": library(version),
    }


@pytest.fixture
def ensure(context, home, tmp_path):
    (tmp_path / "cudnn.tgz").write_bytes(tar_bytes(cudnn("9.1.0")))

    def ensure(dry=False, **options):
        run = replace(context, dry=dry, takes_notes=not dry, changes=[], warnings=[], inspections={})
        defaults = {"version": None, "cuda_major": 12, "checksum": None, "replace": False, "check": lambda *_: None}
        defaults.update(src=str(tmp_path / "cudnn.tgz"), components=("runtime", "headers"))
        ensure_cudnn_archive(run, cuda_home=str(home), **defaults | options)
        return run

    ensure()
    return ensure


@pytest.fixture
def hashed(monkeypatch):
    paths, digest = [], file_damage.file_digest
    monkeypatch.setattr(file_damage, "file_digest", lambda path: paths.append(path) or digest(path))
    return paths


def found(home):
    return {change.name: change.kind for change in find_changes(Machine(), str(home))}


def files_of(home):
    return {name: what for name, what in snapshot(home).items() if what is not None and ".gpufleet" not in name}


def as_format_1(home, owner="cudnn"):
    path = home / f".gpufleet/{owner}.json"
    stored = json.loads(path.read_text())
    kept = {key: stored[key] for key in ("installed", "files", "directories", "levels")}
    path.write_text(json.dumps({"format": 1, **kept}))


def rewrite(path, change):
    """With the mtime that it had."""
    before = path.stat()
    path.write_bytes(change(path.read_bytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


PLAIN_DAMAGE = {
    "zeroed": (LIBRARY, lambda data: bytes(len(data))),
    "overwritten": (LIBRARY, lambda data: b"x" * len(data)),
    "emptied": (LIBRARY, lambda _: b""),
    "cut short": (LIBRARY, lambda data: data[:-100]),
    "added to": (LIBRARY, lambda data: data + b"junk"),
    "another release, cut short": (LIBRARY, lambda _: library("9.10.2", 90_000)[:80_000]),
    "a zeroed header": (HEADER, lambda data: bytes(len(data))),
    "half a header": (HEADER, lambda data: data[:-30]),
}
HIDDEN_DAMAGE = {
    "one byte": (LIBRARY, lambda data: data[:30_000] + b"!" + data[30_001:]),
    "a zeroed end": (LIBRARY, lambda data: data[:4096].ljust(len(data), b"\0")),
}


@pytest.mark.parametrize(
    ("case", "old"),
    [*((case, False) for case in PLAIN_DAMAGE | HIDDEN_DAMAGE), *((case, True) for case in PLAIN_DAMAGE)],
)
def test_damage_is_found_set_aside_and_repaired(ensure, home, case, old):
    name, change = (PLAIN_DAMAGE | HIDDEN_DAMAGE)[case]
    if old:
        as_format_1(home)
    rewrite(home / name, change)
    damaged = snapshot(home)
    assert found(home) == {name: "damaged"}
    assert (ensure(dry=True).changes, snapshot(home)) == ([f"repair cuDNN 9.1.0 in {home}"], damaged)
    run = ensure()
    assert (run.changes, files_of(home), found(home)) == ([f"repair cuDNN 9.1.0 in {home}"], cudnn("9.1.0"), {})
    (folder,) = (home / ".gpufleet/set-aside").iterdir()
    assert (folder / name).read_bytes() == damaged[name]
    assert f"{folder}: {name}." in run.warnings[0]
    assert not ensure().changes


def test_a_library_that_a_crash_zeroed_has_the_times_that_it_had(ensure, home, monkeypatch):
    stamps = tree.recorded(str(home), "cudnn").stamps
    times = {(home / name).lstat().st_ino: stamp for name, stamp in stamps.items()}
    monkeypatch.setattr(file_status, "stamp_of", lambda status: times[status.st_ino])
    rewrite(home / LIBRARY, lambda data: bytes(len(data)))
    assert found(home) == {LIBRARY: "damaged"}


@pytest.mark.parametrize("step", range(20))
def test_a_kill_loses_no_file_that_was_to_be_set_aside(ensure, home, step):
    (home / LIBRARY).write_bytes(b"evidence")
    killed(ensure, step)
    ensure()
    assert [path.read_bytes() for path in home.glob(f".gpufleet/set-aside/*/{LIBRARY}")] == [b"evidence"]
    assert files_of(home) == cudnn("9.1.0")


@pytest.mark.parametrize("way", ["touch", "cp -a"])
def test_the_same_content_is_hashed_once_and_changes_nothing(ensure, home, hashed, way):
    hashed.clear()
    assert (found(home), ensure().changes, hashed) == ({}, [], [])
    if way == "touch":
        (home / LIBRARY).touch()
    else:
        subprocess.run(["cp", "-a", home.rename(f"{home}.old"), home], check=True)
    record = (home / ".gpufleet/cudnn.json").read_bytes()
    assert (found(home), ensure(dry=True).changes, (home / ".gpufleet/cudnn.json").read_bytes()) == ({}, [], record)
    assert not ensure().changes
    assert str(home / LIBRARY) in hashed
    hashed.clear()
    assert (found(home), ensure().changes, hashed) == ({}, [], [])


def test_a_sound_install_of_format_1_is_left_as_it_is(ensure, home, hashed, tmp_path):
    as_format_1(home)
    (home / LIBRARY).touch()
    inode = (home / LIBRARY).stat().st_ino
    hashed.clear()
    assert (found(home), ensure().changes, (home / LIBRARY).stat().st_ino, hashed) == ({}, [], inode, [])
    (home / LINK).unlink()
    assert found(home) == {LINK: "missing"}


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("copy", ["cp -P", "cp", "rm lib64/*; cp -P"])
def test_another_release_copied_over_ours_is_the_users(ensure, home, context, tmp_path, copy, old):
    if old:
        as_format_1(home)
    theirs = write_tree(tmp_path / "theirs", cudnn("9.10.2"))
    subprocess.run(f"{copy} {theirs}/lib64/* lib64; cp {theirs}/include/* include", shell=True, cwd=home, check=True)
    before = files_of(home)
    assert set(found(home).values()) == {"replaced"}
    run = ensure()
    assert (run.changes, files_of(home)) == ([], before)
    assert "libcudnn.so.9.10.2" in run.warnings[0]

    kept = shutil.copytree(home, tmp_path / "copy", symlinks=True)
    tree.remove(context, str(kept), "cudnn")
    if not (old and copy == "cp"):  # format 1 cannot tell two libraries of one size apart
        assert (kept / "lib64/libcudnn.so").read_bytes() == library("9.10.2")

    assert ensure(replace=True).changes
    assert (files_of(home), found(home)) == (cudnn("9.1.0"), {})


def test_one_library_of_another_build_stays_and_is_never_mixed_with_a_repair(ensure, home):
    (home / LIBRARY).write_bytes(library("9.10.2"))
    assert (found(home), ensure().changes) == ({LIBRARY: "replaced"}, [])
    (home / HEADER).write_bytes(b"")
    with pytest.raises(Refusal, match=r"by hand.*damaged there: include/cudnn\.h.*replace: true"):
        ensure(dry=True)


def test_an_edit_outlasts_a_repair_and_is_set_aside_for_another_release(ensure, home, tmp_path):
    edited = TEXT + b"#define OURS 1\n"
    (home / HEADER).write_bytes(edited)
    (home / LIBRARY).unlink()
    assert ensure().changes
    assert (files_of(home), found(home)) == ({**cudnn("9.1.0"), HEADER: edited}, {HEADER: "replaced"})
    (tmp_path / "cudnn.tgz").write_bytes(tar_bytes(cudnn("9.10.2")))
    assert HEADER in ensure().warnings[0]
    assert [path.read_bytes() for path in home.glob(f".gpufleet/set-aside/*/{HEADER}")] == [edited]


def test_a_link_that_leads_nowhere_is_damage(ensure, home):
    (home / LINK).unlink()
    (home / LINK).symlink_to("libcudnn.so.9.9.9")
    assert found(home) == {LINK: "damaged"}
    ensure()
    assert files_of(home) == cudnn("9.1.0")


@pytest.mark.parametrize("text", ["", "{", "[]", '{"format": 3}', '{"format": 2, "conda": 1}'])
def test_a_record_that_cannot_be_read(ensure, home, text):
    (home / ".gpufleet/cudnn.json").write_text(text)
    assert found(home) == {".gpufleet/cudnn.json": "unreadable"}


def test_a_library_of_format_1_that_is_zeroed_after_its_start(ensure, home):
    as_format_1(home)
    assert found(home) == {}
    (home / LIBRARY).write_bytes(library("9.1.0")[:4096].ljust(len(library("9.1.0")), b"\0"))
    assert found(home) == {LIBRARY: "damaged"}


def test_one_replaced_part_hides_no_missing_one(ensure, home, tmp_path):
    parts = {f"lib64/libcudnn_{name}.so.9.1.0": library(name) for name in ("ops", "cnn")}
    (tmp_path / "cudnn.tgz").write_bytes(tar_bytes({**cudnn("9.1.0"), **parts}))
    ensure()
    (home / "lib64/libcudnn_ops.so.9.1.0").unlink()
    (home / "lib64/libcudnn_cnn.so.9.1.0").write_bytes(library("another"))
    assert sorted(found(home).values()) == ["missing", "replaced"]
