"""Root among other users' trees, caches and sources."""

import hashlib
import json
import os
import shutil
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.cudnn.archive import ensure_cudnn_archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.archive import ensure_toolkit_archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.environment import (
    ensure_environment,
    remove_environment,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.runfile import ensure_toolkit_runfile
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import Download
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.download import fetch, obtain
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.placement import ANYHOW
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.install import ensure_conda
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.removal import remove_conda
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.prefixes import located

from ..prefix.conftest import write_tree
from ..prefix.stand_ins import make_redist, make_runfile
from ..prefix.test_conda import TOOL
from ..prefix.test_cudnn_archive import release
from ..prefix.toolkit_bench import serving
from .users import APPS, MALLORY, folder, give, needs_root

pytestmark = needs_root
DATA = b"what the mirror has"
DIGEST = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def bench(public, tmp_path, monkeypatch):
    """Its cache is closed to all but root."""
    monkeypatch.delenv("SUDO_UID", raising=False)
    with serving(tmp_path) as bench:
        bench.mirror = folder(public / "served")  # the server is a thread, and changes its user with us
        make_redist(bench.mirror, "12.4.1", "x86_64")
        write_tree(bench.mirror, {"file": DATA})
        bench.home = folder(public / "software", APPS) / "nvidia/cuda"
        bench.modulefiles = public / "software/modulefiles"
        yield bench


def install(bench, dry=False):
    context, home = bench.context(dry), str(bench.home)
    ensure_toolkit_archive(context, version="12.4", home=home, components=["full"])
    ensure_environment(context, home, "12.4", [f"{home}/lib64"], str(bench.modulefiles), {})
    return context.changes


def remove(bench, dry=False):
    context = bench.context(dry)
    remove_environment(context, str(bench.home))
    tree.remove(context, str(bench.home), "toolkit")
    return context.changes


def from_runfile(bench, src, checksum=None, dry=False):
    options = {"version": None, "components": ["full"], "check": lambda *_: None}
    ensure_toolkit_runfile(bench.context(dry), home=str(bench.home), src=str(src), checksum=checksum, **options)


def owners(top):
    return {path.lstat().st_uid for path in top.rglob("*")}


def test_an_apps_tree_is_filled_repaired_and_emptied_as_its_owner(bench, public):
    assert install(bench, dry=True) == install(bench) != []
    assert owners(public / "software") == {APPS}
    assert owners(bench.top / "cache") == {0}
    assert install(bench) == []
    (bench.home / "bin/nvcc").unlink()
    assert install(bench) == [f"repair CUDA Toolkit 12.4.1 in {bench.home}"]
    assert owners(public / "software") == {APPS}
    assert remove(bench, dry=True) == remove(bench) != []
    assert os.listdir(public / "software") == ["modulefiles"]


@pytest.mark.parametrize("first", ["repair", "remove"])
def test_what_root_once_put_into_an_apps_tree_is_repaired_and_removed(bench, public, first):
    folder(public / "software", 0)
    install(bench)
    private = folder(bench.home / "private", mode=0o700)
    folder(public / "software", APPS)
    assert (install(bench), owners(public / "software")) == ([], {0})
    if first == "repair":
        (bench.home / "bin/nvcc").unlink()
        predicted = install(bench, dry=True)
        assert owners(public / "software") == {0}
        assert install(bench) == predicted != []
        assert (bench.home / "bin/nvcc").stat().st_uid == APPS
    assert remove(bench, dry=True) == remove(bench)
    assert (os.listdir(bench.home), private.stat().st_uid) == (["private"], 0)


def test_a_src_that_only_root_can_read_reaches_an_apps_tree(bench, public):
    from_runfile(bench, make_runfile(bench.top / "downloads", "12.4.1", "x86_64"))
    src = write_tree(bench.top / "cudnn", release())
    options = {"version": None, "cuda_major": 12, "checksum": None, "replace": False, "check": lambda *_: None}
    ensure_cudnn_archive(bench.context(), cuda_home=str(bench.home), src=str(src), components=["runtime"], **options)
    assert (bench.home / "lib64/libcudnn.so.9").exists()
    assert owners(public / "software") == {APPS}


@pytest.mark.parametrize("dry", [True, False])
def test_a_tree_that_many_can_change_is_refused_until_it_is_sticky(bench, public, dry):
    folder(public / "software", 0, 0o2775, gid=APPS)
    with pytest.raises(Refusal, match=f"the group {APPS} can change .*chmod \\+t"):
        install(bench, dry)
    assert os.listdir(public / "software") == []
    (public / "software").chmod(0o3775)
    folder(bench.modulefiles)
    assert install(bench, dry)


def test_a_users_link_does_not_lead_root_to_another_prefix(bench, public):
    (public / "software/cuda").symlink_to(folder(public / "roots"))
    with pytest.raises(Refusal, match=f"link that the user {APPS} can change"):
        located(replace(ANYHOW, prefix=str(public / "software/cuda")), None)


def test_a_users_link_does_not_lead_the_modulefile_elsewhere(bench, public):
    bench.modulefiles.symlink_to(folder(public / "roots"))
    with pytest.raises(Refusal, match="Permission denied"):
        install(bench)
    assert os.listdir(public / "roots") == []


def test_a_journal_names_nothing_outside_its_tree(bench, public):
    empty = folder(public / "outside/empty")
    lists = {"format": 1, "leaving": [], "arriving": [], "directories": [], "stale": ["link/empty"]}
    home = write_tree(
        public / "cuda", {".gpufleet/work/journal.json": json.dumps(lists).encode(), "link": "../outside"}
    )
    with tree.staging(bench.context(), str(home), 0):
        pass
    assert empty.is_dir()


def test_root_does_not_work_below_a_users_folder_in_its_own_tree(bench, public):
    folder(public / "software", 0)
    install(bench)
    give(bench.home / "targets", MALLORY)
    with pytest.raises(Refusal, match=f"the user {MALLORY} can change"):
        remove(bench)


@pytest.mark.parametrize("theirs", ["cache", f"cache/{DIGEST}"])
@pytest.mark.parametrize("planted", [".partial", ".lock", "file"])
def test_a_users_link_in_the_cache_is_not_written_through(bench, public, theirs, planted):
    victim = write_tree(public, {"victim": b"root's"}) / "victim"
    folder(public / "cache", mode=0o1777)
    write_tree(public / "cache", {f"{DIGEST}/{planted}": str(victim)})
    give(public / theirs, MALLORY)
    context = replace(bench.context(), cache=str(public / "cache"))
    (path,) = fetch(context, [Download(Location(f"{bench.url}/file"), DIGEST)])
    assert victim.read_bytes() == b"root's"
    shutil.rmtree(public / "cache")
    with open(path, "rb") as file:
        assert file.read() == DATA


def test_an_apps_cache_is_filled_as_its_owner_and_used_again(bench, public):
    context = replace(bench.context(), cache=str(public / "software/cache"))
    for _ in range(2):
        (path,) = fetch(context, [Download(Location(f"{bench.url}/file"), DIGEST)])
        assert os.stat(path).st_uid == 0
    assert (owners(public / "software"), bench.fetched) == ({APPS}, ["/file"])


def test_a_src_cannot_be_swapped_after_its_checksum_was_checked(bench, public):
    src = give(write_tree(public / "theirs", {"src": DATA}), MALLORY) / "src"
    path = obtain(bench.context(), str(src), DIGEST)
    src.write_bytes(b"swapped")
    with open(path, "rb") as file:
        assert file.read() == DATA


def test_root_runs_a_users_runfile_only_by_its_checksum_or_for_its_own_login(bench, public, monkeypatch):
    src = make_runfile(public / "theirs", "12.4.1", "x86_64")
    give(public / "theirs", MALLORY)
    bench.home = public / "cuda"
    for dry in (True, False):
        with pytest.raises(Refusal, match=f"the user {MALLORY} can change .* Fix: Give its checksum"):
            from_runfile(bench, src, dry=dry)
    from_runfile(bench, src, hashlib.sha256(src.read_bytes()).hexdigest())
    monkeypatch.setenv("SUDO_UID", str(MALLORY))
    bench.home = public / "second"
    from_runfile(bench, src)
    assert owners(public / "cuda") == owners(public / "second") == {0}


def test_checksums_that_a_user_can_change_vouch_only_for_that_users_tree(bench, public):
    give(shutil.copytree(bench.mirror, public / "software/mirror"), APPS)
    bench.url = (public / "software/mirror").as_uri()
    assert install(bench)
    bench.home = public / "cuda"
    with pytest.raises(Refusal, match=f"does not trust the checksums .* the user {APPS} can change"):
        install(bench)


def conda(bench, tool, home, dry=False, channel="conda-forge"):
    context = bench.context(dry)
    options = {"version": "12.9", "components": ["compiler"], "cuda_major": 12, "channel": channel}
    ensure_conda(context, owner="toolkit", environment=str(home), executable=str(tool), **options)
    return context.changes


@pytest.fixture
def tool(public, tmp_path, monkeypatch):
    if not os.path.exists("/usr/bin/python3"):
        pytest.skip("other users have no Python here")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ROOTS_TOKEN", "secret")
    guard = "import os; assert os.getuid() == 0 or 'ROOTS_TOKEN' not in os.environ"
    tool = (
        write_tree(public, {"bin/micromamba": f"#!/usr/bin/python3 -IS\n{guard}\n{TOOL}".encode()}) / "bin/micromamba"
    )
    tool.chmod(0o755)
    return tool


@pytest.mark.parametrize("made_by", [APPS, 0])
def test_conda_runs_as_the_owner_of_the_environment(bench, public, tool, made_by):
    home = folder(public / "software", made_by) / "envs/cuda"
    assert conda(bench, tool, home, dry=True)
    assert conda(bench, tool, home)
    assert owners(public / "software") == {made_by}
    folder(public / "software", APPS)
    assert conda(bench, tool, home) == []
    for dry in (True, False):
        remove_conda(context := bench.context(dry), owner="toolkit", environment=str(home), executable=str(tool))
        assert context.changes == [f"remove CUDA Toolkit from the conda environment {home}"]
    assert not (home / "cuda-compiler").exists()


def test_root_does_not_run_a_users_conda(bench, public, tool):
    give(tool, MALLORY)
    with pytest.raises(Refusal, match=f"the user {MALLORY} can change"):
        conda(bench, tool, public / "roots", dry=True)


def test_root_installs_nothing_from_a_users_channel(bench, public, tool):
    channel = give(write_tree(public / "channel", {"noarch/repodata.json": b"{}"}), MALLORY)
    with pytest.raises(Refusal, match=f"does not trust the checksums .* the user {MALLORY} can change"):
        conda(bench, tool, public / "roots", channel=str(channel))
    assert conda(bench, tool, folder(public / "theirs", MALLORY) / "env", channel=str(channel))
