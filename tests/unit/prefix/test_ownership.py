"""A file is ours while it is still what we put there: for removal, for another release and for repair."""

import os
import random
import shutil
import subprocess
import time
from dataclasses import replace as changed

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.environment import (
    claim_modulefile,
    ensure_environment,
    remove_environment,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree

from ..system.attributes import attributes, restrict
from .conftest import killed, snapshot, write_tree
from .test_changed_files import HEADER, LIBRARY, TEXT, as_format_1, cudnn, ensure, rewrite  # noqa: F401
from .test_tree import NEW, OLD, files_of, install

# ruff: noqa: F811


def later():
    """File times are as coarse as the kernel's tick."""
    time.sleep(0.02)


def set_aside(home):
    return [path.read_bytes() for path in home.glob(".gpufleet/set-aside/**/*") if path.is_file()]


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("copy", ["cp -P", "cp -a"])
def test_a_release_that_was_copied_over_ours_stays_whole(ensure, home, context, tmp_path, copy, old):
    theirs = write_tree(tmp_path / "theirs", cudnn("9.10.2"))
    if old:
        as_format_1(home)
    later()
    subprocess.run(
        f"{copy} {theirs}/lib64/* lib64; {copy} {theirs}/include/* include", shell=True, cwd=home, check=True
    )
    ensure()
    tree.remove(context, str(home), "cudnn")
    assert files_of(home) == cudnn("9.10.2")


EDITS = {
    "a patched library": (LIBRARY, lambda data: data[:30_000] + b"!" + data[30_001:]),
    "a shortened header": (HEADER, lambda _: b"#include <mine.h>\n"),
    "a header of the same size": (HEADER, lambda data: data.replace(b"Create", b"Delete")),
}


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("case", EDITS)
def test_removal_leaves_any_edit_and_names_it(ensure, home, context, case, old):
    name, edit = EDITS[case]
    if old:
        as_format_1(home)
    later()
    rewrite(home / name, edit)
    edited, dry = (home / name).read_bytes(), changed(context, dry=True, changes=[], warnings=[])
    for run in (dry, context):
        tree.remove(run, str(home), "cudnn")
    assert (home / name).read_bytes() == edited
    assert name in context.warnings[0] and dry.warnings == context.warnings
    assert not (home / "include/cudnn_version.h").exists()


@pytest.mark.parametrize("old", [False, True])
def test_a_zeroed_file_is_nobodys_work(ensure, home, context, old):
    if old:
        as_format_1(home)
    rewrite(home / LIBRARY, lambda data: bytes(len(data)))
    tree.remove(context, str(home), "cudnn")
    assert not home.exists()


def test_format_1_keeps_an_edit_of_the_same_size_through_a_repair(ensure, home, context):
    as_format_1(home)
    later()
    edited = TEXT.replace(b"Create", b"Delete")
    (home / HEADER).write_bytes(edited)
    (home / "include/cudnn_version.h").touch()
    ensure()
    (home / LIBRARY).unlink()
    assert ensure().changes
    assert (files_of(home), set_aside(home)) == ({**cudnn("9.1.0"), HEADER: edited}, [])
    tree.remove(context, str(home), "cudnn")
    assert files_of(home) == {HEADER: edited}


def test_format_1_still_knows_an_edit_after_the_other_owner_has_left(context, home):
    install(context, home, OLD)
    install(context, home, {"lib64/nn": b"nn"}, owner="cudnn")
    as_format_1(home)
    later()
    (home / "lib64/nn").write_bytes(b"me")
    later()
    tree.remove(context, str(home), "toolkit")
    tree.remove(context, str(home), "cudnn")
    assert files_of(home) == {"lib64/nn": b"me"}


def test_an_edit_behind_a_users_link_stays(context, home):
    install(context, home, OLD)
    (home / "doc").rename(home / "manual")
    write_tree(home, {"doc": "manual", "manual/gone": b"my own notes\n"})
    tree.remove(context, str(home), "toolkit")
    assert files_of(home) == {"doc": "manual", "manual/gone": b"my own notes\n"}


def test_a_left_over_record_puts_nothing_into_another_toolkit(context, home):
    install(context, home, {"include/cuda.h": b"#define CUDA_VERSION 12040\n", "lib64/a.12.4": b"a"}, "12.4.1")
    shutil.rmtree(home / "lib64")
    (home / "include/cuda.h").write_bytes(b"#define CUDA_VERSION 12010\n")
    assert tree.broken(context, str(home), "toolkit", locked=True) == []


@pytest.mark.parametrize("step", [None, *range(0, 24, 2)])
@pytest.mark.parametrize("first", ["theirs", "ours"])
def test_a_replaced_cudnn_comes_back(ensure, home, context, tmp_path, first, step):
    if first == "theirs":
        tree.remove(context, str(home), "cudnn")
    theirs = write_tree(tmp_path / "theirs", cudnn("9.10.2"))
    later()
    home.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", f"{theirs}/.", home], check=True)
    ensure(replace=True)
    (home / LIBRARY).unlink()
    ensure()
    assert files_of(home) == cudnn("9.1.0")
    if step is not None:
        killed(lambda: tree.remove(context, str(home), "cudnn"), step)
    tree.remove(context, str(home), "cudnn")
    assert files_of(home) == cudnn("9.10.2")
    assert step is not None or not (home / ".gpufleet").exists()


def test_what_was_set_aside_outlasts_removal_and_is_named(ensure, home, context):
    (home / LIBRARY).write_bytes(b"evidence")
    ensure()
    tree.remove(context, str(home), "cudnn")
    assert set_aside(home) == [b"evidence"]
    assert f"{home}/.gpufleet/set-aside" in context.warnings[-1]


@pytest.mark.parametrize("step", range(3, 12))
def test_undoing_a_killed_switch_loses_no_file_that_came_since(context, home, step):
    install(context, home, OLD)
    assert killed(lambda: install(context, home, NEW, "2"), step)
    write_tree(home, {"bin/nvcc": b"put back by hand"})
    with tree.staging(context, str(home), 0):
        pass
    assert b"put back by hand" in [(home / "bin/nvcc").read_bytes(), *set_aside(home)]


def test_a_sites_empty_directory_comes_back(context, home):
    (home / "lib/site").mkdir(parents=True)
    (home / "lib").chmod(0o2770)
    for version in "112":
        install(context, home, {"lib64/a": b"a", "lib": "lib64"}, version)
    tree.remove(context, str(home), "toolkit")
    assert (snapshot(home), context.warnings) == ({"lib": None, "lib/site": None}, [])
    assert (home / "lib").stat().st_mode & 0o7777 == 0o2770


def environment(context, home, version="12.4", dry=False, modulefiles=None):
    run = changed(context, dry=dry, changes=[], warnings=[], inspections={})
    ensure_environment(run, str(home), version, [f"{home}/lib64"], modulefiles, {"gcc": "/usr/bin/gcc-12"})
    return run


@pytest.mark.parametrize("when", ["before", "after", "after, in format 1"])
@pytest.mark.parametrize(
    "theirs", [{"env.sh": b"ml x"}, {"modulefile": b"#%Module"}, {"nvvm/bin/gcc": "/opt/my/gcc-123"}]
)
def test_a_users_script_modulefile_or_compiler_link_stays(context, home, tmp_path, theirs, when):
    (name,), modulefiles = theirs, str(tmp_path / "modules")
    if when != "before":
        environment(context, home, modulefiles=modulefiles)
        if when != "after":
            as_format_1(home, "environment")
        later()
        (home / name).unlink()
    write_tree(home, theirs)
    dry, run = (environment(context, home, dry=dry, modulefiles=modulefiles) for dry in (True, False))
    assert (dry.changes, dry.warnings) == (run.changes, run.warnings) and name in run.warnings[0]
    assert bool(run.changes) == (when == "before")
    assert not environment(context, home, modulefiles=modulefiles).changes
    environment(context, home, "12.8", modulefiles=modulefiles)
    assert files_of(home).keys() == {"env.sh", "modulefile", "nvvm/bin/gcc"}
    remove_environment(context, str(home))
    assert files_of(home) == theirs


def test_a_file_that_is_written_again_keeps_its_owner_mode_and_acl(context, home):
    install(context, home, OLD)
    environment(context, home)
    before = {name: restrict(home / name) for name in ("lib64/a.so", "env.sh")}
    (home / "swap").chmod(0)
    for version in "12":
        install(context, home, OLD, version)
        environment(context, home, version)
        assert {name: attributes(home / name) for name in before} == before
    assert (home / "swap").stat().st_mode & 0o400


def test_removal_leaves_an_edited_script(context, home):
    environment(context, home)
    edited = (home / "env.sh").read_bytes() + b"export NCCL_DEBUG=INFO\n"
    (home / "env.sh").write_bytes(edited)
    remove_environment(context, str(home))
    assert files_of(home) == {"env.sh": edited}


def test_a_place_for_modulefiles_that_cannot_be_written_is_refused_first(context, home, tmp_path):
    (tmp_path / "modules").write_text("a file")
    with pytest.raises(Refusal, match="not a directory"):
        claim_modulefile(context, str(tmp_path / "modules"), "12.4", str(home))


FOLDERS = ("", "bin/", "lib64/", "lib64/stubs/", "include/", "share/模块 a/")


def some_files(chance, stem, count, outside):
    def content():
        kind = chance.randrange(5)
        if kind == 0:
            return chance.choice([f"ours{chance.randrange(9)}", f"theirs{chance.randrange(9)}", "..", str(outside)])
        return chance.randbytes(chance.randint(1, 40)) + b"!" if kind == 1 else b"line %d\n" % chance.randrange(9999)

    return {f"{chance.choice(FOLDERS)}{stem}{number}": content() for number in range(count)}


def edit_one(chance, path, outside):
    """Returns what is there afterwards."""
    old = b"" if path.is_symlink() else path.read_bytes()
    new = chance.choice([old + b"more\n", b"#" + old[1:-1] + b"#", b"x", str(outside / "file"), "theirs-lost"])
    if isinstance(new, str) or path.is_symlink() or chance.random() < 0.3:
        path.unlink()
    write_tree(path.parent, {path.name: new})
    return new


@pytest.mark.parametrize("seed", range(40))
def test_all_that_is_not_ours_is_as_it_was(context, home, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    chance, outside = random.Random(seed), write_tree(tmp_path / "outside", {"file": b"outside"})
    theirs = some_files(chance, "theirs", 6, outside) | ({"env.sh": b"mine"} if chance.random() < 0.4 else {})
    folders = [name for name, what in snapshot(write_tree(home, theirs)).items() if what is None]
    toolkit, libraries = some_files(chance, "ours", 9, outside), some_files(chance, "cudnn", 4, outside)
    displaced = {name: b"copied by hand\n" for name in libraries if chance.random() < 0.3}
    write_tree(home, displaced)
    install(context, home, toolkit)
    install(context, home, libraries, owner="cudnn", replace=list(displaced))
    environment(context, home)
    if chance.random() < 0.4:
        as_format_1(home, "toolkit")
        as_format_1(home, "environment")
    later()

    added = some_files(chance, "added", 4, outside)
    write_tree(home, added)
    names = sorted({*toolkit, *libraries, "env.sh", "nvvm/bin/gcc"} - {*displaced, *theirs})
    gone, *touched = chance.sample(names, 5)
    (home / gone).unlink()
    edited = {name: edit_one(chance, home / name, outside) for name in touched}
    for version in chance.sample(["1", "2"], chance.randrange(3)):  # a repair, or another release
        install(context, home, toolkit, version)
        environment(context, home, version)
    for owner in chance.sample(["toolkit", "cudnn", "environment"], 3):
        tree.remove(context, str(home), owner)

    left, aside = files_of(home), {}
    for folder in home.glob(".gpufleet/set-aside/*"):
        aside |= {name: what for name, what in snapshot(folder).items() if what is not None}
    assert aside.keys() <= edited.keys() & toolkit.keys() and left.keys().isdisjoint(aside)
    assert {**left, **aside} == {**theirs, **displaced, **added, **edited}
    assert all((home / name).is_dir() for name in folders)
    assert snapshot(outside) == {"file": b"outside"}
