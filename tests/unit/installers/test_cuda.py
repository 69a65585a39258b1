"""Toolkits and cuDNN from packages, on a scratch host."""

import itertools

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

from .conftest import CUDNN, TOOLKIT

DEFAULT = "/usr/local/cuda"


def test_a_toolkit_becomes_the_default_and_gets_a_compiler(with_driver):
    with_driver.converge(TOOLKIT, version="13.0")
    files, packages = with_driver.files(), with_driver.read("packages")
    assert (files[DEFAULT], packages["cuda-toolkit-13-0"]) == (f"{DEFAULT}-13.0", "13.0.2-1")
    assert {f"{DEFAULT}-13.0/env.sh", "/etc/profile.d/gpufleet-cuda.sh"} <= set(files) and "g++" in packages


def test_an_exact_release_pins_and_holds_each_of_its_packages(with_driver):
    with_driver.converge(TOOLKIT, version="13.0.0")
    assert with_driver.read("holds")["cuda-nvcc-13-0"] == "13.0.48-1"


def test_a_second_toolkit_leaves_the_default_alone_unless_asked(with_driver):
    with_driver.run(TOOLKIT, version="13.0")
    with_driver.converge(TOOLKIT, version="13.1")
    assert with_driver.files()[DEFAULT] == f"{DEFAULT}-13.0"
    with_driver.converge(TOOLKIT, version="13.1", default=True)
    assert with_driver.files()[DEFAULT] == f"{DEFAULT}-13.1"


def test_the_sites_default_comes_back_when_ours_goes(with_driver):
    with_driver.toolkit("12.4.1", "/opt/cuda")
    with_driver.path(DEFAULT).parent.mkdir(parents=True, exist_ok=True)
    with_driver.path(DEFAULT).symlink_to("../../opt/cuda")
    before = with_driver.files()
    with_driver.run(TOOLKIT, version="13.0", default=True)
    with_driver.converge(TOOLKIT, version="13.0", state="absent")
    assert with_driver.files() == before


def test_a_toolkit_that_other_software_needs_is_not_removed(with_driver):
    with_driver.run(TOOLKIT, version="13.0")
    with_driver.install_by_hand("site-solver")
    before = with_driver.files()
    with pytest.raises(Refusal, match="did not install: site-solver"):
        with_driver.run(TOOLKIT, version="13.0", state="absent")
    assert with_driver.files() == before


def test_an_edited_file_of_a_package_is_kept_in_a_copy(with_driver):
    with_driver.run(TOOLKIT, version="13.0")
    with_driver.write(f"{DEFAULT}-13.0/bin/nvcc", "#!/bin/sh\npatched")
    (note,) = with_driver.converge(TOOLKIT, version="13.0", state="absent").notes
    assert with_driver.files()[note.split()[-1].rstrip(".")].endswith("patched")


def test_a_toolkit_that_is_killed_at_any_step_is_finished_by_the_next(with_driver, tmp_path):
    for step in itertools.count():
        twin = with_driver.copy(tmp_path / str(step))
        if not twin.is_killed(step, TOOLKIT, version="13.0.0"):
            break
        twin.run(TOOLKIT, version="13.0.0")
        assert (twin.read("holds")["cuda-nvcc-13-0"], twin.files()[DEFAULT]) == ("13.0.48-1", f"{DEFAULT}-13.0"), step
    assert step > 5


def test_cudnn_is_held_moved_and_removed(with_driver):
    with_driver.run(TOOLKIT, version="13.0")
    before = with_driver.files()
    for version, build in (("9.14", "9.14.0.64-1"), ("9.28", "9.28.1.4-1")):
        with_driver.converge(CUDNN, version=version)
        assert with_driver.read("holds")["libcudnn9-cuda-13"] == build
    with_driver.converge(CUDNN, state="absent")
    assert with_driver.files() == before
