import hashlib
import os
import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.runfiles import find_runfile, releases_of
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.runfile import ensure_toolkit_runfile
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

from .stand_ins import make_runfile, makeself
from .toolkit_bench import serving, snapshot


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_ROOT", str(tmp_path / "system"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "no such tmp"))
    with serving(tmp_path) as bench:
        yield bench


def runfile(bench, release="12.4.1", architecture="x86_64"):
    return make_runfile(bench.top / "my downloads", release, architecture)


def digest(path):
    return "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()


def ensure(bench, src=None, *, dry=False, **options):
    context = bench.context(dry)
    defaults = {"version": None, "checksum": None, "components": ["full"], "check": lambda *_: None}
    ensure_toolkit_runfile(context, home=str(bench.home), src=src and str(src), **defaults | options)
    return context


def test_the_catalog():
    assert releases_of("12.9") == ["12.9.2", "12.9.1", "12.9.0"]
    assert find_runfile("12.9", "aarch64").url == (
        "https://developer.download.nvidia.com/compute/cuda/12.9.1/local_installers/cuda_12.9.1_575.57.08_linux_sbsa.run"
    )
    assert find_runfile("10.0", "x86_64").url == (
        "https://developer.nvidia.com/compute/cuda/10.0/Prod/local_installers/cuda_10.0.130_410.48_linux"
    )
    assert find_runfile("10.2", "aarch64") is None
    assert find_runfile("12.9.2", "x86_64") is None


def test_the_stand_in_installs_a_driver_when_called_wrongly(bench):
    subprocess.run(["sh", runfile(bench), "--target", "x", "--silent"], cwd=bench.top, check=True)
    assert (bench.top / "system/usr/bin/nvidia-uninstall").exists()


@pytest.mark.parametrize("release", ["10.0.130", "10.2.89", "11.0.3", "12.4.1", "13.0.2"])
def test_each_generation_gives_a_toolkit_and_nothing_else(bench, release):
    src, checked = runfile(bench, release), []
    assert ensure(bench, src, check=lambda *told: checked.append(told)).changes
    assert checked == [(release, int(release[:2]))]
    for path in ("bin/nvcc", "nvvm/bin/cicc", "include/cublas.h", "include/crt/host_config.h", "lib64/libcublas.so"):
        assert (bench.home / path).exists(), path
    assert sorted(os.listdir(bench.top)) == ["my downloads", "软件 dir"]
    assert not [name for name in snapshot(bench.home) if "NVIDIA" in name or "install" in name or "nvidia-" in name]
    for path in bench.home.rglob("*"):
        assert path.stat().st_uid == os.geteuid()
        assert path.stat().st_mode & 0o004, path
    src.unlink()
    assert not ensure(bench, src).changes


def test_components_and_repair(bench):
    src = runfile(bench)  # once, since gzip writes the time into it
    ensure(bench, src, components=["runtime"])
    assert not (bench.home / "bin").exists()
    before = snapshot(bench.home)
    (bench.home / "lib64/libcublas.so.12").unlink()
    assert ensure(bench, src, components=["runtime"]).changes
    assert snapshot(bench.home) == before


def test_by_version_from_a_mirror(bench):
    served = make_runfile(bench.mirror / "compute/cuda/10.0/Prod/local_installers", "10.0.130", "x86_64")
    assert list(ensure(bench, version="10.0", dry=True).downloads) == [served.name]
    assert os.listdir(bench.top) == ["mirror"]
    with pytest.raises(Refusal, match="not 92351f0e"):
        ensure(bench, version="10.0")
    assert ensure(bench, version="10.0", checksum=digest(served)).changes
    bench.requests.clear()
    assert not ensure(bench, version="10.0").changes
    assert not bench.requests


def test_a_url_as_src(bench):
    served = make_runfile(bench.mirror, "12.4.1", "x86_64")
    url = f"{bench.url}/{served.name}"
    with pytest.raises(Refusal, match="no checksum"):
        ensure(bench, url, dry=True)
    predicted = ensure(bench, url, checksum=digest(served), dry=True)
    assert (bench.requests, bench.fetched) == ([f"/{served.name}"], [])
    assert predicted.changes == ensure(bench, url, checksum=digest(served)).changes


def test_a_release_without_a_checksum(bench):
    with pytest.raises(Refusal, match=r"version 12\.9\.1"):
        ensure(bench, version="12.9.2", dry=True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-300], "Extraction failed"),
        (lambda _: b"<!DOCTYPE html>", "web page"),
        (lambda _: makeself({"nvidia-installer": "#!/bin/sh\n"}), "no CUDA Toolkit"),
    ],
)
def test_a_bad_runfile_leaves_the_old_toolkit(bench, spoil, message):
    ensure(bench, runfile(bench))
    before, bad = snapshot(bench.home), runfile(bench, "12.9.1")
    bad.write_bytes(spoil(bad.read_bytes()))
    with pytest.raises(Refusal, match=message):
        ensure(bench, bad)
    assert snapshot(bench.home) == before


def test_the_files_decide_and_not_the_name(bench):
    def refuse(version, _major):
        raise Refusal(f"Not {version}.", "Another.")

    src = runfile(bench, "13.0.2").rename(bench.top / "cuda_12.4.1_linux.run")
    with pytest.raises(Refusal, match=r"holds CUDA 13\.0\.2, not 12\.4"):
        ensure(bench, src, version="12.4")
    with pytest.raises(Refusal, match=r"Not 13\.0\.2"):
        ensure(bench, src, check=refuse)
    with pytest.raises(Refusal, match="built for aarch64"):
        ensure(bench, runfile(bench, architecture="aarch64"))
    assert not bench.home.parent.exists()


@pytest.mark.parametrize("release", ["10.2.89", "12.4.1"])
def test_a_dry_run_reads_the_names_in_a_src(bench, release):
    src = runfile(bench, release)
    (bench.home / "include").mkdir(parents=True)
    (bench.home / "include/cublas_mine.h").write_text("mine")
    assert ensure(bench, src, dry=True).warnings == []
    (bench.home / "include/cublas.h").write_text("mine")
    for dry in (True, False):
        with pytest.raises(Refusal, match=r"include/cublas\.h is in the way"):
            ensure(bench, src, dry=dry)
