import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.archive import (
    NoManifest,
    choose_parts,
    ensure_toolkit_archive,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree

from .stand_ins import make_redist
from .toolkit_bench import serving, snapshot


def main_checkout():
    top = Path(__file__).resolve().parents[3]
    if (top / ".git").is_file():  # a linked worktree names <main>/.git/worktrees/<name>
        return (top / (top / ".git").read_text().partition(":")[2].strip()).resolve().parents[2]
    return top


REAL_MANIFESTS = main_checkout().parent / "shared/reference/data/cuda"
# All that the real manifests offer and the full toolkit leaves out, so that a new name needs a decision.
DRIVER_SIDE = {"nvidia_driver", "nvidia_fs", "fabricmanager", "imex", "libnvidia_nscq", "libnvsdm", "nvlsm"}
OTHER_PRODUCTS = {"collectx_bringup", "mft", "mft_autocomplete", "mft_oem"}
EXTRAS = {"cuda_demo_suite", "cuda_documentation", "cuda_nsight", "cuda_nvvp"}


@pytest.fixture
def bench(tmp_path):
    with serving(tmp_path) as bench:
        make_redist(bench.mirror, "12.4.1", "x86_64")
        yield bench


def ensure(bench, version="12.4", components=("full",), **options):
    context = bench.context(**options)
    ensure_toolkit_archive(context, version=version, home=str(bench.home), components=components)
    return context


@pytest.mark.parametrize("name", ["lib/mine.so", "include"])
def test_a_dry_run_sees_a_file_in_the_way(bench, name):
    (bench.home / name).parent.mkdir(parents=True)
    (bench.home / name).write_text("mine")
    with pytest.raises(Refusal, match="in the way"):
        ensure(bench, dry=True)


@pytest.mark.parametrize("release", ["11.8.0", "12.4.1", "12.9.1", "13.0.2"])
@pytest.mark.parametrize(("architecture", "platform"), [("x86_64", "linux-x86_64"), ("aarch64", "linux-sbsa")])
def test_selection_from_real_manifests(bench, release, architecture, platform):
    path = REAL_MANIFESTS / f"redistrib_{release}.json"
    if not path.exists():
        pytest.skip(f"NVIDIA's manifests are not in {REAL_MANIFESTS}")
    manifest = json.loads(path.read_text())

    def chosen(component):
        parts = choose_parts(bench.context(architecture=architecture), release, manifest, [component])
        assert all(f"/{platform}/" in part.download.location.url for part in parts)
        return {part.name for part in parts}

    offered = {name for name, row in manifest.items() if isinstance(row, dict) and platform in row}
    assert chosen("full") == offered - DRIVER_SIDE - OTHER_PRODUCTS - EXTRAS
    assert chosen("runtime") < chosen("development") < chosen("full")
    assert chosen("compiler") >= offered & {"cuda_nvcc", "cuda_cudart", "cuda_cccl", "cuda_crt", "libnvvm"}
    assert "libcublas" in chosen("runtime") - chosen("compiler")


def test_installs_a_toolkit_and_no_driver(bench):
    assert ensure(bench).changes
    home = bench.home
    assert "release 12.4" in subprocess.check_output([home / "bin/nvcc", "--version"], text=True)
    for path in ("lib64/libcudart.so", "lib/libcublas.so.12", "targets/x86_64-linux/include/cuda.h", "bin/ncu"):
        assert (home / path).exists(), path
    assert json.loads((home / "version.json").read_text())["cuda"]["version"] == "12.4.1"
    assert (home / "share/licenses/libcublas/LICENSE").read_text() == "licence of libcublas\n"
    assert "软件\\ dir/cuda\n" in (home / "pkg-config/cudart-12.4.pc").read_text()
    assert not [path for path in bench.requests if "nvidia_" in path]
    assert tree.remove(bench.context(), str(home), "toolkit")
    assert not home.exists()


def test_a_repeat_makes_no_request(bench):
    ensure(bench)
    bench.requests.clear()
    assert not ensure(bench, components=["compiler"]).changes
    assert not bench.requests


def test_a_repair_keeps_the_release(bench):
    make_redist(bench.mirror, "13.0.1", "x86_64")
    ensure(bench, "13.0")
    before = snapshot(bench.home)
    make_redist(bench.mirror, "13.0.2", "x86_64")
    (bench.home / "nvvm/bin/cicc").unlink()
    assert ensure(bench, "13.0", dry=True).changes == ensure(bench, "13.0").changes != []
    assert snapshot(bench.home) == before
    ensure(bench, "13.0.2")
    assert "13.0.2" in (bench.home / "version.json").read_text()


def test_runtime_is_only_libraries_and_more_can_be_added(bench):
    ensure(bench, components=["runtime"])
    libraries = {path.name for path in (bench.home / "lib64").iterdir()}
    assert libraries == {f"lib{name}.so.{number}" for name in ("cudart", "cublas") for number in ("12", "12.4.99")}
    assert not (bench.home / "include").exists()
    ensure(bench, components=["compiler"])
    assert (bench.home / "bin/nvcc").exists()
    assert (bench.home / "lib64/libcublas.so.12").exists()
    assert not (bench.home / "include/cublas.h").exists()


def test_a_dry_run_writes_nothing(bench):
    before = snapshot(bench.top)
    context = ensure(bench, dry=True)
    assert snapshot(bench.top) == before
    assert len(context.downloads) == 5
    assert context.changes == ensure(bench).changes


@pytest.mark.parametrize(("version", "asks"), [("10.2", False), ("11.4.1", False), ("12.4.0", True), ("14.0", True)])
def test_no_manifest(bench, version, asks):
    with pytest.raises(NoManifest):
        ensure(bench, version)
    assert bool(bench.requests) == asks
    assert not bench.home.parent.exists()


def test_a_series_newer_than_the_catalog(bench):
    make_redist(bench.mirror, "14.0.1", "x86_64")
    assert "14.0.1" in ensure(bench, "14.0").changes[0]


@pytest.mark.parametrize("dry", [False, True])
def test_someone_elses_toolkit_is_refused(bench, dry):
    (bench.home / "bin").mkdir(parents=True)
    (bench.home / "bin/nvcc").write_text("theirs")
    with pytest.raises(Refusal, match="did not install"):
        ensure(bench, dry=dry)
    assert not bench.requests


def test_a_bad_archive_leaves_the_old_toolkit(bench):
    ensure(bench)
    before = snapshot(bench.home)
    make_redist(bench.mirror, "12.9.1", "x86_64")
    next(bench.mirror.rglob("libcublas-*12.9.1*")).write_text("<html>")
    with pytest.raises(Refusal, match="HTML"):
        ensure(bench, "12.9")
    assert snapshot(bench.home) == before


@pytest.mark.parametrize("entry", [[], {"relative_path": "../x", "sha256": "0" * 64, "size": "1"}, {"size": "big"}])
def test_a_malformed_manifest(bench, entry):
    with pytest.raises(Refusal, match="not in NVIDIA's format"):
        choose_parts(bench.context(), "12.4.1", {"cuda_cudart": {"linux-x86_64": entry}}, ["full"])


def test_two_hosts_on_one_prefix_install_once(bench):
    with ThreadPoolExecutor(2) as pool:
        sites = list(pool.map(lambda _: ensure(bench), range(2)))
    assert sorted(len(context.changes) for context in sites) == [0, 1]


def with_file(bench, name):
    (bench.home / name).parent.mkdir(parents=True, exist_ok=True)
    (bench.home / name).write_text("mine")


@pytest.mark.parametrize("name", ["include/cublas.h", "nvvm/bin", "share/licenses", "include/cublas.h/mine"])
def test_a_dry_run_refuses_what_cached_archives_would(bench, name):
    with_file(bench, name)
    refusals = []
    for dry in (False, True):
        with pytest.raises(Refusal, match="in the way") as refusal:
            ensure(bench, dry=dry)
        refusals.append(str(refusal.value))
    assert refusals[0] == refusals[1]


def test_a_dry_run_without_the_archives_says_what_it_can(bench):
    with_file(bench, "include/mine.h")
    assert ensure(bench, dry=True).warnings == []
    with_file(bench, "include/cublas_mine.h")
    assert "include/cublas_mine.h" in ensure(bench, dry=True).warnings[0]
    with_file(bench, "include/cuda_runtime.h")
    with pytest.raises(Refusal, match=r"cuda_runtime\.h is in the way"):
        ensure(bench, dry=True)
    assert ensure(bench, components=["runtime"], dry=True).changes


def test_a_dry_run_of_a_repair_passes_over_files_that_clash_with_nothing(bench):
    with_file(bench, "include/cublas_mine.h")
    ensure(bench)
    (bench.home / "bin/nvcc").unlink()
    before, planned = snapshot(bench.top), ensure(bench, dry=True)
    assert (planned.warnings, snapshot(bench.top)) == ([], before)
    assert planned.changes == ensure(bench).changes
