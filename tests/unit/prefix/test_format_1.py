"""Records with no hashes and no signature, on prefixes that were copied, restored or given away since."""

import os
import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.own_prefixes import (
    component_of,
    is_installed_here,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.install_record import InstallRecord, Wanted
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine

from ..trust.users import APPS, give, needs_root, public  # noqa: F401
from .conftest import write_tree
from .test_changed_files import as_format_1
from .test_ownership import environment, later
from .test_tree import files_of, install, no_waiting_for_the_disk  # noqa: F401

# ruff: noqa: F811

TOOLKIT = {f"{folder}/{number}": b"ours\n" for folder in ("bin", "include", "lib64", "share") for number in range(3)}
TOOLKIT |= {"include/cuda.h": b"#define CUDA_VERSION 12040\n", "lib": "lib64"}
SWEEPS = [
    "chmod -R g+w cuda",
    "chmod -R g+w cuda/.gpufleet; sleep 0.02; chmod -R g+w cuda/[!l]* cuda/lib64",
    "find cuda -type f ! -name '*.json' -exec chmod 664 {} +",
    "cp -al cuda snapshot",
    "tar -cf backup cuda/.gpufleet; rm -r cuda/.gpufleet; tar -rf backup cuda; rm -r cuda; tar -xf backup",
]


def install_as_released(context, home):
    install(context, home, TOOLKIT, "12.4.1")
    as_format_1(home, "toolkit")
    install(context, home, {f"lib64/nn{number}": b"nn" for number in range(3)}, "9.1.0", "cudnn")
    as_format_1(home, "cudnn")
    environment(context, home)
    as_format_1(home, "environment")
    later()
    return home


@pytest.fixture
def home(context, tmp_path):
    return install_as_released(context, tmp_path / "cuda")


def shell(command, home):
    subprocess.run(command, shell=True, cwd=home.parent, check=True)


def remove_all(context, home):
    for owner in ("environment", "cudnn", "toolkit"):
        tree.remove(context, str(home), owner)


@pytest.mark.parametrize("sweep", SWEEPS)
def test_all_goes_after_a_change_of_mode_or_a_restore(context, home, sweep):
    shell(sweep, home)
    remove_all(context, home)
    assert (files_of(home), context.warnings) == ({}, [])


@pytest.mark.parametrize("sweep", SWEEPS)
def test_a_replacement_of_the_same_size_stays_through_it(context, home, sweep):
    shell("echo mine >cuda/bin/1; touch -d 2020-01-01 cuda/bin/1; echo edit >cuda/share/2", home)
    shell("touch -d '2 seconds' cuda/share/2", home)  # tar keeps whole seconds
    shell(sweep, home)
    remove_all(context, home)
    assert files_of(home) == {"bin/1": b"mine\n", "share/2": b"edit\n"}


def test_a_left_over_record_neither_repairs_nor_removes_another_release(context, home):
    theirs = {**TOOLKIT, "include/cuda.h": b"#define CUDA_VERSION 12010\n"}
    del theirs["lib64/0"]
    shell("rm -r cuda/*", home)
    write_tree(home, theirs)
    assert tree.broken(context, str(home), "toolkit", locked=True) == []
    remove_all(context, home)
    assert files_of(home) == theirs


def is_taken(context, home, owner="toolkit", listed=None):
    record = InstallRecord()
    if listed:
        record.entry(component_of(str(listed))).wanted = Wanted(version="12.4", home=str(listed))
    session = SimpleNamespace(context=context, machine=Machine(), user=os.geteuid(), privileged=bool(listed))
    session.ledger = SimpleNamespace(record=record)
    return is_installed_here(session, str(home), owner)


@pytest.mark.parametrize("owner", ["toolkit", "cudnn"])
@pytest.mark.parametrize("copy", ["cp -a cuda copy", "cp -r cuda copy", "cp -a cuda copy; rm copy/env.sh"])
def test_a_users_run_tells_the_install_from_a_copy(context, home, copy, owner):
    shell(copy, home)
    assert (is_taken(context, home, owner), is_taken(context, home.parent / "copy", owner)) == (True, False)


def test_a_users_install_is_still_theirs_after_a_change_of_mode(context, home):
    shell(SWEEPS[0], home)
    assert is_taken(context, home)


@needs_root
@pytest.mark.parametrize("owner", ["toolkit", "cudnn"])
def test_roots_install_is_still_roots_in_a_tree_that_it_gave_away(context, public, owner):
    home = give(install_as_released(context, public / "cuda"), APPS)
    assert is_taken(context, home, owner, listed=home)


@needs_root
@pytest.mark.parametrize("owner", ["toolkit", "cudnn"])
def test_a_users_install_is_not_roots_because_root_has_listed_it(context, public, owner):
    home = public / "apps/cuda"
    home.parent.mkdir()
    give(home.parent, APPS)
    install_as_released(context, home)
    assert (home / ".gpufleet/toolkit.json").stat().st_uid == APPS
    assert not is_taken(context, home, owner, listed=home)
