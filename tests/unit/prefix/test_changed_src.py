"""A src that has no checksum, and other content under the name that it had."""

import gzip
import os
import random
import shutil
import subprocess
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.runfile import ensure_toolkit_runfile
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.runfile_payload import peek_version
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.placement import SEEN, Seen
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.sources import find_again
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.sources import fingerprint, installer_release
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._controller_files import described, with_files_checked

from .conftest import LOGIN_PAGE, sha256, tar_bytes, write_tree, zip_bytes
from .stand_ins import make_runfile
from .test_changed_files import as_format_1, cudnn, ensure, files_of, rewrite  # noqa: F401


@pytest.mark.parametrize("old", [False, True])
def test_cudnn_under_the_same_name(ensure, home, tmp_path, old):  # noqa: F811
    if old:
        as_format_1(home)
    (tmp_path / "cudnn.tgz").touch()
    assert not ensure(dry=True).changes
    rewrite(tmp_path / "cudnn.tgz", lambda _: tar_bytes(cudnn("9.3.0")))
    with pytest.raises(Refusal, match=r"holds cuDNN 9\.3\.0, and not 9\.1"):
        ensure(dry=True, version="9.1")
    assert ensure(dry=True).changes == ensure().changes == [f"install cuDNN 9.3.0 into {home}, in place of 9.1.0"]
    assert (files_of(home), ensure().changes) == (cudnn("9.3.0"), [])


@pytest.mark.parametrize("form", ["file", "folder"])
def test_a_src_on_the_controller_is_sent_only_when_it_differs(ensure, tmp_path, form):  # noqa: F811
    def make(place, version):
        shutil.rmtree(tmp_path / place, ignore_errors=True)
        files = cudnn(version)
        write_tree(
            *((tmp_path / place / "a", files) if form == "folder" else (tmp_path / place, {"a": zip_bytes(files)}))
        )
        return str(tmp_path / place / "a")

    def planned():
        seen = Seen(**described(str(tmp_path / "controller/a"))[SEEN])
        return ensure(dry=True, src="/not/on/the/host/a", src_is_coming=True, seen=seen).changes

    make("controller", "9.1.0")
    shutil.copytree(tmp_path / "controller", tmp_path / "sent", symlinks=True, copy_function=shutil.copyfile)
    ensure(src=str(tmp_path / "sent/a"))
    assert not planned()
    make("controller", "9.3.0")
    assert planned()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LOGIN_PAGE, {}, "HTML page"),
        (LOGIN_PAGE, {"method": "package"}, "not a deb or rpm"),
        (None, {"checksum": "0" * 64}, "has the checksum"),
        (None, {"version": "9.3"}, "holds cuDNN 9.1.0"),
        (None, {"architecture": "aarch64"}, "built for x86_64"),
    ],
)
def test_the_plan_fails_for_a_file_on_the_controller_that_the_host_would_refuse(tmp_path, data, options, message):
    (src := tmp_path / "a").write_bytes(tar_bytes(cudnn("9.1.0")))
    step = {
        "src": str(src),
        "remote_src": False,
        "checksum": None,
        "method": "archive",
        "components": ["runtime", "headers"],
    }
    step.update(version="auto", cuda_version="12", architecture="x86_64")
    assert "failed" not in with_files_checked({"steps": {"cudnn": [step]}})
    src.write_bytes(data or src.read_bytes())
    assert message in with_files_checked({"steps": {"cudnn": [step | options]}})["msg"]


@pytest.mark.parametrize("old", [False, True])
def test_a_runfile_under_the_same_name(context, home, tmp_path, old):
    src = tmp_path / "cuda.run"

    def install(version="12.4", dry=False):
        run = replace(context, dry=dry, changes=[], inspections={})
        options = {"checksum": None, "components": ["full"], "check": lambda *_: None}
        ensure_toolkit_runfile(run, version=version, home=str(home), src=str(src), **options)
        return run.changes

    make_runfile(tmp_path, "12.4.0", "x86_64").rename(src)
    install()
    if old:
        as_format_1(home, "toolkit")
    src.touch()
    assert not install()
    make_runfile(tmp_path, "12.9.1", "x86_64").rename(src)
    for dry in (True, False):
        with pytest.raises(Refusal, match=r"holds CUDA 12\.9\.1, not 12\.4"):
            install(dry=dry)
    make_runfile(tmp_path, "12.4.1", "x86_64").rename(src)
    assert install(dry=True) == install() == [f"install CUDA Toolkit 12.4.1 into {home}, in place of 12.4.0"]
    assert not install()


@pytest.mark.parametrize("release", ["10.0.130", "10.2.89", "13.0.2"])
def test_a_runfile_tells_its_release_without_being_run(tmp_path, release):
    assert peek_version(str(make_runfile(tmp_path, release))) == release


@pytest.mark.parametrize("form", ["gz", "tar"])
def test_a_fingerprint_sees_a_header_between_large_libraries(tmp_path, form):
    filling, prints = random.Random(1).randbytes(3_100_000), set()
    for version in (b"9.1.0", b"9.3.0"):
        data = tar_bytes({"libcudnn_a.so": filling, "cudnn.h": version, "libcudnn_b.so": filling * 2}, "")
        (tmp_path / "a").write_bytes(gzip.compress(data, 0, mtime=0) if form == "gz" else data)
        prints.add((fingerprint(str(tmp_path / "a"))[0], (tmp_path / "a").stat().st_size))
    assert (len(prints), len({size for _, size in prints})) == (2, 1)


def test_a_fingerprint_does_not_read_a_large_file(tmp_path):
    def bytes_read():
        with open("/proc/self/io") as file:
            return int(file.readline().split()[1])

    (tmp_path / "a").touch()
    os.truncate(tmp_path / "a", 4 << 30)
    before = bytes_read()
    assert fingerprint(str(tmp_path / "a"))
    assert bytes_read() - before < 4 << 20


@pytest.mark.parametrize("compression", ["xz", "zstd"])
@pytest.mark.parametrize(
    ("name", "version", "release"),
    [
        ("cuda-repo-ubuntu2404-12-8-local", "12.8.1-570.124.06-1", "12.8.1"),
        ("cudnn-local-repo-ubuntu2404-9.3.0", "1.0-1", "9.3.0"),
        ("vim", "9.1", None),
    ],
)
def test_a_local_installer_tells_its_release(tmp_path, compression, name, version, release):
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: a\nDescription: a\n"
    write_tree(tmp_path, {"root/DEBIAN/control": control.encode()})
    subprocess.run(["dpkg-deb", f"-Z{compression}", "--build", "root", "a.deb"], cwd=tmp_path, check=True)
    assert installer_release(str(tmp_path / "a.deb")) == release
    whole = (tmp_path / "a.deb").read_bytes()
    for length in (9, 70, 140, 200):
        (tmp_path / "a.deb").write_bytes(whole[:length])
        assert installer_release(str(tmp_path / "a.deb")) is None


def test_a_repair_finds_the_src_only_while_it_is_the_same_and_safe(ensure, context, home, tmp_path):  # noqa: F811
    def again():
        return find_again(context, str(home), "cudnn", tree.recorded(str(home), "cudnn"))

    src = tmp_path / "cudnn.tgz"
    assert again() == (str(src), None)
    for path in (src, home / ".gpufleet"):
        mode = path.stat().st_mode
        path.chmod(0o777)
        assert again() is None
        path.chmod(mode)
    src.write_bytes(data := tar_bytes(cudnn("9.3.0")))
    assert again() is None
    ensure(src=src.as_uri(), checksum=sha256(data))
    src.unlink()
    assert again() == (f"{context.cache}/{sha256(data)}/cudnn.tgz", sha256(data))
