import json
import multiprocessing
import os
import resource
import shutil
from dataclasses import replace as changed

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.cudnn import archive as cudnn_archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.cudnn import files as cudnn_files
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.prefix_records import Installed

from .conftest import LOGIN_PAGE, elf, killed, sha256, snapshot, tar_bytes, write_tree, zip_bytes

REDIST = "/compute/cudnn/redist"
TOOLKIT = {
    "targets/x/lib/libcudart.so": b"rt",
    "targets/x/include/cuda.h": b"h",
    "targets/x/include/cudnn_frontend.h": b"another product",
    "lib64": "targets/x/lib",
    "include": "targets/x/include",
}


def header(version):
    parts = zip(("MAJOR", "MINOR", "PATCHLEVEL"), version.split("."))
    return "".join(f"#define CUDNN_{name} {number}\n" for name, number in parts).encode()


def release(version="9.3.0.75", cuda=12, machine=62):
    top, short, major = f"cudnn-linux-x86_64-{version}_cuda{cuda}-archive", version.rsplit(".", 1)[0], version[0]
    return {
        f"{top}/LICENSE": b"text",
        f"{top}/include/cudnn.h": b"",
        f"{top}/include/cudnn_version.h": header(version),
        f"{top}/lib/libcudnn.so": f"libcudnn.so.{major}",
        f"{top}/lib/libcudnn.so.{major}": f"libcudnn.so.{short}",
        f"{top}/lib/libcudnn.so.{short}": elf(machine),
        f"{top}/lib/libcudnn_static_v{major}.a": b"!<arch>",
    }


OLD_TGZ = {"cuda/include/cudnn.h": header("7.6.5"), "cuda/lib64/libcudnn.so.7.6.5": elf()}
WHEEL = {
    "nvidia/cudnn/include/cudnn_version.h": header("9.10.2"),
    "nvidia/cudnn/lib/libcudnn.so.9": elf(),
    "nvidia/cudnn/lib/libcudnn_ops.so.9": elf(),
    "nvidia_cudnn_cu12-9.10.2.21.dist-info/METADATA": b"",
}


@pytest.fixture
def ensure(context, home):
    write_tree(home, TOOLKIT)

    def ensure(dry=False, **options):
        run = changed(context, dry=dry, changes=[], inspections={})
        defaults = dict.fromkeys(("version", "cuda_major", "src", "checksum"))
        defaults.update(components=("headers", "runtime"), replace=False, check=lambda *_: None)
        cudnn_archive.ensure_cudnn_archive(run, **{"cuda_home": str(home), **defaults, **options})
        return run.changes

    return ensure


@pytest.fixture
def saved(tmp_path):
    return lambda data, name="下载 file": str(write_tree(tmp_path, {name: data}) / name)


@pytest.fixture
def publish(context, server):
    context.nvidia = Location(server.url)

    def publish(version, majors=(11, 12), name=None):
        builds = {}
        for cuda in majors:
            path = f"cudnn/linux-x86_64/cudnn-linux-x86_64-{version}_cuda{cuda}-archive.tar.xz"
            data = server.files[f"{REDIST}/{path}"] = tar_bytes(release(version, cuda), "xz")
            builds[f"cuda{cuda}"] = {"relative_path": path, "sha256": sha256(data), "size": str(len(data))}
        manifest = json.dumps({"cudnn": {"version": version, "linux-x86_64": builds}}).encode()
        server.files[f"{REDIST}/redistrib_{name or version.rsplit('.', 1)[0]}.json"] = manifest

    return publish


def installed(home):
    return tree.recorded(str(home), "cudnn").installed


def libraries(home):
    return {name: what for name, what in snapshot(home / "lib64").items() if "cudnn" in name}


def test_install_repeat_repair_change_and_remove(ensure, publish, server, context, home):
    publish("9.3.0.75")
    publish("8.9.7.29")
    before = snapshot(home)
    predicted = ensure(dry=True, version="9.3", cuda_major=12)
    assert (snapshot(home), len(context.downloads)) == (before, 1)
    assert [headers["Range"] for _, headers in server.requests] == [None, "bytes=0-511"]
    assert ensure(version="9.3", cuda_major=12) == predicted == [f"install cuDNN 9.3.0.75 into {home}"]
    assert installed(home) == Installed("9.3.0.75", "archive", 12, ("runtime", "headers"))
    whole = snapshot(home)
    server.requests.clear()
    assert (ensure(version="9.3.0", cuda_major=12), server.requests) == ([], [])
    (home / "lib64/libcudnn.so.9").unlink()
    assert ensure(version="9", cuda_major=12) == [f"repair cuDNN 9.3.0.75 in {home}"]
    assert snapshot(home) == whole
    ensure(version="8.9", cuda_major=12, components=["runtime", "static"])
    assert sorted(libraries(home)) == [
        *("libcudnn.so", "libcudnn.so.8", "libcudnn.so.8.9.7"),
        *("libcudnn_static.a", "libcudnn_static_v8.a"),
    ]
    assert not (home / "include/cudnn.h").exists()
    tree.remove(context, str(home), "cudnn")
    assert snapshot(home) == before


@pytest.mark.parametrize(
    ("requested", "version", "name"),
    [
        ("9.10", "9.10.1.4", None),
        ("8.6", "8.6.0.163", "8.6.0.163"),
        ("9.1.0", "9.1.0.70", None),
        ("9.99", "9.99.1.1", None),
    ],
)
def test_finding_the_manifest(ensure, publish, home, requested, version, name):
    publish(version, name=name)
    ensure(version=requested, cuda_major=11)
    assert installed(home).version == version


@pytest.mark.parametrize(
    ("requested", "cuda", "message"),
    [
        ("9.10.1", 12, "Ask for cuDNN 9.10.2.21"),
        ("9.10.2.20", 12, "Ask for cuDNN 9.10.2.21"),
        ("9.14", 11, "only for CUDA 12 and 13.*Ask for cuDNN 9.10.2.21"),
        ("9.10", None, "Give cuda_version"),
        ("7.6", 10, "begin with 8.5.*as src"),
        ("9.3", 12, "mirror carries"),
    ],
)
def test_no_such_archive(ensure, publish, requested, cuda, message):
    publish("9.10.2.21")
    publish("9.14.0.64", (12, 13))
    with pytest.raises(Refusal, match=message):
        ensure(dry=True, version=requested, cuda_major=cuda)


def test_a_manifest_of_another_shape(ensure, publish, server):
    server.files[f"{REDIST}/redistrib_9.3.0.json"] = b"[]"
    with pytest.raises(Refusal, match="not a cuDNN manifest"):
        ensure(version="9.3", cuda_major=12)


@pytest.mark.parametrize("form", ["wheel", "folder", "installed"])
def test_a_wheel_gets_its_link_names(ensure, saved, home, tmp_path, form):
    folder = write_tree(tmp_path / "site-packages", WHEEL)
    ensure(src=str({"wheel": saved(zip_bytes(WHEEL)), "folder": folder, "installed": folder / "nvidia/cudnn"}[form]))
    assert (installed(home).version, installed(home).cuda_major) == ("9.10.2.21", 12)
    for name in ("libcudnn.so", "libcudnn_ops.so"):
        chain = [libraries(home)[name + suffix] for suffix in ("", ".9", ".9.10.2")]
        assert chain == [f"{name}.9", f"{name}.9.10.2", elf()]


def test_the_old_tgz_is_not_needed_twice(ensure, saved, home):
    src, checked = saved(tar_bytes(OLD_TGZ), "cudnn-10.0-linux-x64-v7.6.5.32.tgz"), []
    ensure(src=src, check=lambda *told: checked.append(told))
    assert (checked, libraries(home)["libcudnn.so.7"]) == ([("7.6.5.32", 10)], "libcudnn.so.7.6.5")
    os.unlink(src)
    assert ensure(src=src) == []


def test_a_url_as_src(ensure, server, context, home):
    data = server.files["/a.tgz"] = tar_bytes(OLD_TGZ)
    options = {"src": f"{server.url}/a.tgz", "checksum": f"sha256:{sha256(data)}"}
    assert (ensure(dry=True, **options), os.path.exists(context.cache)) == ([f"install cuDNN into {home}"], False)
    ensure(**options)
    assert installed(home).source == sha256(data)
    assert "does not tell which CUDA" in context.warnings[0]


def refuse(*_):
    raise Refusal("These GPUs are too old.", "Choose another.")


FAULTS = {
    "has the checksum": (tar_bytes(release()), {"checksum": "0" * 64}),
    "cut short": (tar_bytes(release(), "xz")[:-40], {}),
    "HTML page": (LOGIN_PAGE, {}),
    "built for aarch64": (tar_bytes(release(machine=183)), {}),
    "outside the prefix": (tar_bytes({**release(), "../x": b""}), {}),
    "built for CUDA 11": (tar_bytes(release(cuda=11)), {"cuda_major": 12}),
    "holds cuDNN 9.3.0.75, and not 9.1": (tar_bytes(release()), {"version": "9.1"}),
    "more than one": (tar_bytes({**release(), **OLD_TGZ}), {}),
    "no cuDNN library": (zip_bytes({"bin/cudnn64_9.dll": b"", "include/cudnn.h": b""}), {}),
    "component static": (zip_bytes(WHEEL), {"components": ["runtime", "static"]}),
    "too old": (zip_bytes(WHEEL), {"check": refuse}),
}


@pytest.mark.parametrize("run", ["dry", "real", "past the preview"])
@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_leaves_the_prefix_as_it_was(ensure, saved, home, monkeypatch, message, run):
    ensure(src=saved(tar_bytes(OLD_TGZ), "old"))
    before, (data, options) = snapshot(home), FAULTS[message]
    if run == "past the preview":
        monkeypatch.setattr(cudnn_files, "_PREVIEW_BYTES", 0)
    with pytest.raises(Refusal, match=message):
        ensure(dry=run == "dry", src=saved(data), **options)
    assert snapshot(home) == before


def test_a_dry_run_before_the_toolkit_and_the_file_are_there(ensure, home):
    shutil.rmtree(home.parent)
    options = {"dry": True, "src_is_coming": True, "src": f"{home}/cudnn-10.0-linux-x64-v7.6.5.32.tgz"}
    assert ensure(**options) == [f"install cuDNN 7.6.5.32 into {home}"]
    with pytest.raises(Refusal, match="built for CUDA 10"):
        ensure(**options, cuda_major=11)
    with pytest.raises(Refusal, match="built for aarch64"):
        ensure(**{**options, "src": f"{home}/cudnn-linux-sbsa-9.3.0.75_cuda12-archive.tar.xz"})
    assert not home.parent.exists()


def test_a_hand_copied_cudnn_is_replaced_whole_on_request(ensure, saved, context, home):
    write_tree(home, {"lib64/libcudnn.so": elf(), "lib64/libcudnn_ops_infer.so.8": elf(), "include/cudnn.h": b""})
    by_hand, src = snapshot(home), saved(zip_bytes(WHEEL))
    for dry in (True, False):
        with pytest.raises(Refusal, match=r"by hand.*replace: true"):
            ensure(dry=dry, src=src)
    assert ensure(dry=True, src=src, replace=True) == ensure(src=src, replace=True)
    assert ensure(src=src, replace=True) == []
    assert not (home / "lib64/libcudnn_ops_infer.so.8").exists()
    tree.remove(context, str(home), "cudnn")
    assert snapshot(home) == by_hand


def test_a_file_of_the_toolkit_is_never_replaced(ensure, saved, context, home):
    with tree.staging(context, str(home), 0) as staged:
        write_tree(staged, {"lib64/libcudnn.so.9": b"bundled"})
        tree.switch(context, staged, str(home), "toolkit", Installed("12.4", "archive"))
    with pytest.raises(Refusal, match="its own cuDNN"):
        ensure(src=saved(zip_bytes(WHEEL)), replace=True)


def test_of_two_processes_one_does_the_job(ensure, saved, context, home, monkeypatch):
    fork, src, obtain = multiprocessing.get_context("fork"), saved(zip_bytes(WHEEL)), cudnn_archive.obtain
    both_have_looked, results = fork.Barrier(2, timeout=20), fork.Queue()

    def together(*arguments):
        both_have_looked.wait()
        return obtain(*arguments)

    monkeypatch.setattr(cudnn_archive, "obtain", together)
    processes = [fork.Process(target=lambda: results.put(len(ensure(src=src)))) for _ in range(2)]
    for process in processes:
        process.start()
    assert sorted(results.get(timeout=30) for _ in processes) == [0, 1]
    for process in processes:
        process.join()
    assert (tree.broken(context, str(home), "cudnn", locked=True), os.listdir(home / ".gpufleet")) == (
        [],
        ["cudnn.json"],
    )


@pytest.mark.parametrize("step", [3, 6, 12, 17])
def test_the_run_after_a_kill_finishes_the_job(ensure, saved, home, step):
    ensure(src=saved(tar_bytes(OLD_TGZ), "old"))
    src = saved(zip_bytes(WHEEL))
    assert killed(lambda: ensure(src=src), step)
    ensure(dry=True, src=src)
    ensure(src=src)
    assert (len(libraries(home)), installed(home).version) == (6, "9.10.2.21")
    assert os.listdir(home / ".gpufleet") == ["cudnn.json"]


def test_a_disk_that_fills_while_unpacking(ensure, saved, home):
    before, limits = snapshot(home), resource.getrlimit(resource.RLIMIT_FSIZE)
    src = saved(tar_bytes({**OLD_TGZ, "cuda/lib64/libcudnn.so.7.6.5": elf(body=bytes(9 << 20))}))
    resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, limits[1]))
    try:
        with pytest.raises(Refusal, match="Free some space"):
            ensure(src=src)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot(home) == before


@pytest.mark.parametrize("name", ["include", "lib64/libcudnn.so.9/mine"])
def test_a_dry_run_sees_a_file_in_the_way(ensure, saved, tmp_path, name):
    home, src = write_tree(tmp_path / "other", {name: b"mine"}), saved(tar_bytes(release()))
    for dry in (False, True):
        with pytest.raises(Refusal, match="in the way"):
            ensure(dry, src=src, cuda_home=str(home))
