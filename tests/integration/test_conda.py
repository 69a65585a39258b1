"""CUDA and cuDNN from conda-forge, with nothing faked. Fetches about 1.3 GB into micromamba's cache."""

import json
import os
import platform
import shutil
import subprocess
import time

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.install import ensure_conda
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.removal import remove_conda
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.damage.prefix_changes import find_changes
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine

from tests.integration.install.fleet import Run, tool

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba on PATH")]

VARIABLES = {"toolkit": ("12.9", ["compiler"]), "cudnn": ("9.10", ["runtime", "headers"])}
PROGRAM = r"""
#include <cstdio>
#include <cudnn.h>
__global__ void kernel() {}
int main() { std::printf("%d %zu", CUDART_VERSION, cudnnGetVersion()); }
"""


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """The package cache stays the user's, so that only the first run downloads."""
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", os.environ.get("MAMBA_ROOT_PREFIX", os.path.expanduser("~/.cache/mamba")))
    monkeypatch.setenv("HOME", str(tmp_path))


def new_context(dry=False):
    return RunContext(dry, Location("file:///unused"), platform.machine())


def ensure(home, owner, *, dry=False, version=None):
    context = new_context(dry)
    ensure_conda(
        context,
        owner=owner,
        environment=str(home),
        version=version or VARIABLES[owner][0],
        cuda_major=12,
        components=VARIABLES[owner][1],
        channel="conda-forge",
        executable="micromamba",
    )
    return context


def remove(home, owner):
    remove_conda(context := new_context(), owner=owner, environment=str(home), executable="micromamba")
    return bool(context.changes)


def test_nvcc_builds_against_cudnn_and_removal_is_clean(tmp_path):
    home = tmp_path / "cuda"
    assert sum(ensure(home, "toolkit", dry=True).downloads.values()) > 10**8
    assert not home.exists()
    assert ensure(home, "toolkit").changes
    assert ensure(home, "cudnn").changes

    (tmp_path / "a.cu").write_text(PROGRAM)
    build = ["nvcc", f"-I{home}/include", f"-L{home}/lib", "a.cu", "-lcudnn", "-o", "a"]
    subprocess.run(["micromamba", "run", "-p", home, *build], cwd=tmp_path, check=True)
    said = subprocess.check_output([tmp_path / "a"], env={"LD_LIBRARY_PATH": f"{home}/lib"}, text=True)
    assert said.startswith("12090 910")

    for owner in VARIABLES:
        started = time.monotonic()
        assert not ensure(home, owner).changes
        assert time.monotonic() - started < 1

    (home / "include/cudnn.h").unlink()
    assert ensure(home, "cudnn").changes
    assert (home / "include/cudnn.h").exists()

    assert remove(home, "toolkit")
    assert not (home / "bin/nvcc").exists()
    assert not ensure(home, "cudnn").changes
    assert remove(home, "cudnn")
    assert not home.exists(), [str(path) for path in home.rglob("*") if not path.is_dir()][:20]
    assert not remove(home, "cudnn")


def test_a_users_environment_keeps_its_packages(tmp_path):
    home = tmp_path / "mine"
    create = ["micromamba", "create", "-qy", "-p", home, "--override-channels", "-c", "conda-forge", "zstd"]
    subprocess.run(create, check=True)
    before = sorted(home.glob("conda-meta/*.json"))
    ensure(home, "cudnn")
    remove(home, "cudnn")
    assert sorted(home.glob("conda-meta/*.json")) == before
    subprocess.run([home / "bin/zstd", "--version"], check=True)


def test_a_zeroed_library_is_repaired_though_the_tools_cache_shares_the_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "root"))  # this test spoils the cache
    home = tmp_path / "env"
    ensure(home, "cudnn")
    assert find_changes(Machine(), str(home)) == []
    library = (home / "lib/libgcc_s.so.1").resolve()
    sound = library.read_bytes()
    assert library.stat().st_nlink == 2
    library.write_bytes(bytes(len(sound)))
    assert [(row.name, row.kind) for row in find_changes(Machine(), str(home))] == [("lib/libgcc_s.so.1", "damaged")]
    assert "lib/libgcc_s.so.1" in ensure(home, "cudnn").warnings[0]
    assert (library.read_bytes(), find_changes(Machine(), str(home))) == (sound, [])
    assert not ensure(home, "cudnn").changes


def test_a_version_that_does_not_exist_leaves_nothing(tmp_path):
    with pytest.raises(Refusal, match="cuda-compiler"):
        ensure(tmp_path / "cuda", "toolkit", version="12.7")
    assert not (tmp_path / "cuda").exists()


def test_the_roles_give_an_environment_its_toolkit_and_cudnn(tmp_path):
    home = tmp_path / "env"
    entry = {"version": "12.9", "method": "conda", "prefix": str(home), "components": ["compiler"], "cudnn": "9.10"}
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "roles": ["gpufleet.nvidia.cuda_toolkit", "gpufleet.nvidia.cudnn"],
    }
    (tmp_path / "play.yml").write_text(json.dumps([{**play, "vars": {"cuda_toolkit_version": entry}}]))

    def run(**variables):
        return Run(tool("ansible-playbook", tmp_path / "play.yml", "-e", json.dumps(variables))).succeeded().changed

    assert run() == {"localhost": 2}
    (tmp_path / "t.cu").write_text(PROGRAM)
    build = f". {home}/env.sh && nvcc t.cu -I$CUDA_HOME/include -L$CUDA_HOME/lib -lcudnn -o t && ./t"
    assert subprocess.run(["sh", "-c", build], cwd=tmp_path, capture_output=True, text=True).stdout == "12090 91002"
    assert run() == {"localhost": 0}
    run(cuda_toolkit_state="absent", cudnn_state="absent")
    assert not home.exists()
