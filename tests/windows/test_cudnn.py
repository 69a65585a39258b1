"""cudnn_install: from the manifests, and from the user's zip in each of NVIDIA's layouts."""

import fcntl
import hashlib
import io
import lzma
import struct
import warnings
import zipfile

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._windows import remote

from tests.integration.manual.reader import examples
from tests.lab.windows import downloads
from tests.lab.windows.downloads import cudnn_files, zipped

from .conftest import ROOT

SRC = r"C:\Users\张 三\Downloads\cudnn.zip"
GOOD = cudnn_files("9.10.2")


def cudnn_in(desktop, home):
    return [name for name in desktop.files(home) if "cudnn" in name]


def test_from_the_manifests_twice_and_removed(desktop, mirror):
    home = desktop.run_installer("13.0")
    before = desktop.snapshot()
    predicted = desktop.ok("cudnn_install", check_mode=True)["changes"]
    assert desktop.snapshot() == before
    assert desktop.ok("cudnn_install")["changes"] == predicted == [f"install cuDNN 9.28.1.4 in {home}"]
    assert cudnn_in(desktop, home) == [
        "bin/cudnn64_9.dll",
        "bin/cudnn_engines_precompiled64_9.dll",
        "bin/cudnn_engines_runtime_compiled64_9.dll",
        "bin/cudnn_graph64_9.dll",
        "bin/cudnn_heuristic64_9.dll",
        "bin/cudnn_ops64_9.dll",
        "include/cudnn.h",
        "include/cudnn_version.h",
        "lib/x64/cudnn.lib",
    ]
    mirror.requests.clear()
    for options in ({}, {"version": "9.28"}, {"replace": True}, {"cuda_home": home}):
        assert not desktop.ok("cudnn_install", **options)["changed"] and not mirror.requests
    assert not desktop.ok("cudnn_install", state="absent", version=8)["changed"]
    assert desktop.ok("cudnn_install", state="absent")["changed"]
    assert desktop.snapshot() == before


@pytest.mark.parametrize(
    ("cuda", "version", "top", "layout"),
    [
        ("10.2", "7.6.5", "cuda", {}),
        ("11.1", "8.0.5", "cuda", {}),
        ("11.1", "8.4.0", "cudnn-windows-x86_64-8.4.0.27_cuda11.6-archive", {"libraries": "lib"}),
        ("12.4", "9.10.2", "cudnn-windows-x86_64-9.10.2.21_cuda12-archive", {}),
        ("12.4", "9.10.2", "nvidia/cudnn", {}),
        ("12.4", "9.10.2", "", {}),
        ("13.0", "9.28.1", "cudnn-windows-x86_64-9.28.1.4_cuda13-archive", {"dlls": "bin/x64"}),
    ],
)
def test_each_layout(desktop, mirror, cuda, version, top, layout):
    desktop.plug(["GTX 1080" if cuda == "10.2" else "RTX 3080"], "581.57")
    home = desktop.run_installer(cuda)
    desktop.put(SRC, zipped(cudnn_files(version, **layout), top))
    before = desktop.snapshot()
    assert desktop.ok("cudnn_install", src=SRC)["changes"] == [f"install cuDNN {version} in {home}"]
    assert cudnn_in(desktop, home) == sorted(set(cudnn_files(version)) - {"LICENSE"})
    assert [(row["version"], row["path"]) for row in desktop.facts()["cudnn"]] == [(version, rf"{home}\bin")]
    assert not desktop.ok("cudnn_install", src=SRC)["changed"] and not mirror.requests
    desktop.ok("cudnn_install", cuda_home=home, state="absent")
    assert desktop.snapshot() == before


def test_the_manuals_example_for_a_toolkit_of_nvidias_installer(desktop, mirror):
    variables = yaml.safe_load(examples("windows.md")[1].text)
    desktop.plug(["RTX 3080"], "456.81")
    home = desktop.run_installer("11.1")
    desktop.put(variables["cudnn_version"]["src"], zipped(cudnn_files("8.0.5"), "cuda"))
    before = desktop.snapshot()
    assert desktop.provision(**variables)["changes"] == [f"install cuDNN 8.0.5 in {home}"]
    assert (desktop.plan(**variables)["changes"], mirror.requests) == ([], [])
    desktop.provision(**variables, cudnn_state="absent", cuda_toolkit_state="absent")
    assert desktop.snapshot() == before


def test_a_src_that_is_replaced_or_deleted(desktop):
    home = desktop.run_installer("12.4")
    desktop.put(SRC, zipped(cudnn_files("8.9.7")))
    desktop.ok("cudnn_install", src=SRC)
    desktop.put(SRC, zipped({name.replace("/", "\\"): text for name, text in GOOD.items()}))  # as Compress-Archive does
    assert desktop.ok("cudnn_install", src=SRC)["changed"]
    assert cudnn_in(desktop, home) == sorted(set(GOOD) - {"LICENSE"})
    desktop.file(SRC).unlink()
    assert not desktop.ok("cudnn_install", src=SRC)["changed"]
    desktop.file(rf"{home}\bin\cudnn64_9.dll").unlink()
    assert "has no file" in desktop.refused("cudnn_install", src=SRC)


def test_a_src_at_a_url_and_on_the_controller(desktop, mirror, tmp_path):
    home, data = desktop.run_installer("12.4"), zipped(GOOD)
    (mirror.root / "own.zip").write_bytes(data)
    entry = {"src": f"{mirror.url}/own.zip?token=s3cret", "checksum": hashlib.sha256(data).hexdigest()}
    assert "needs a checksum" in desktop.refused("cudnn_install", src=entry["src"])
    assert "s3cret" not in str(desktop.provision(cudnn_version=entry)) + str(desktop.snapshot())
    assert not desktop.plan(cudnn_version=entry)["changes"] and len(mirror.requests) == 1

    entry = {"src": str(tmp_path / "cudnn.zip"), "remote_src": False}
    for content, words in ((lzma.compress(b"tar"), "is for Linux"), (zipped({"lib/libcudnn.so.9": ""}), "for Linux")):
        (tmp_path / "cudnn.zip").write_bytes(content)
        assert words in desktop.refused("nvidia_stack_info", from_variables=True, variables={"cudnn_version": entry})
    (tmp_path / "cudnn.zip").write_bytes(zipped(cudnn_files("8.9.7")))
    desktop.provision(cudnn_version=entry)
    assert "bin/cudnn64_8.dll" in cudnn_in(desktop, home) and not desktop.plan(cudnn_version=entry)["changes"]


def test_a_copy_by_hand_stays_or_is_replaced_and_comes_back(desktop):
    home = desktop.run_installer("12.4")
    for name, text in cudnn_files("8.9.7").items():
        desktop.put(rf"{home}\{name}", text)
    before = desktop.snapshot()
    assert not desktop.ok("cudnn_install")["changed"]
    assert not desktop.ok("cudnn_install", state="absent")["changed"]
    for check_mode in (True, False):
        assert "replace: true" in desktop.refused("cudnn_install", version="9.10", check_mode=check_mode)
    desktop.ok("cudnn_install", version="9.10", replace=True)
    assert cudnn_in(desktop, home) == sorted(set(GOOD) - {"LICENSE"})
    assert not desktop.ok("cudnn_install", version="9.10", replace=True)["changed"]
    desktop.ok("cudnn_install", version="9.28")
    desktop.ok("nvidia_uninstall")
    assert desktop.snapshot() == before


def test_a_dll_in_use_keeps_the_old_release_whole(desktop):
    home = desktop.run_installer("12.4")
    desktop.ok("cudnn_install", version="9.10")
    with desktop.file(rf"{home}\bin\cudnn_graph64_9.dll").open() as loaded:
        fcntl.flock(loaded, fcntl.LOCK_SH)
        assert "cudnn_graph64_9.dll is in use" in desktop.refused("cudnn_install", version="9.28")


def with_flipped_byte():
    data = zipped(GOOD, compression=zipfile.ZIP_STORED)
    return data.replace(b"MZ cudnn_graph", b"MZ cudnn_grapH")


def with_false_size():
    data = bytearray(zipped({"bin/cudnn_big64_9.dll": bytes(100_000), **GOOD}))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 10)
    return bytes(data)


def with_two_of_a_name():
    data = io.BytesIO(zipped(GOOD))
    with warnings.catch_warnings(), zipfile.ZipFile(data, "a") as archive:
        warnings.simplefilter("ignore")
        archive.writestr("bin/CUDNN64_9.dll", "another")
    return data.getvalue()


OUTSIDE = ("../evil.dll", r"a\..\..\evil", "/evil", "C:/evil", "bin/cudnn64_9.dll:x", "bin/NUL.txt", "bin/x. /y")
BAD_ZIPS = {
    "cut short": (zipped(GOOD)[:-30], "is damaged, or is not a zip"),
    "empty": (b"", "is damaged, or is not a zip"),
    "a web page": (b"<html>Log in</html>", "is damaged, or is not a zip"),
    "a flipped byte": (with_flipped_byte(), "is damaged at bin/cudnn_graph64_9.dll"),
    "a false size": (with_false_size(), "is damaged at bin/cudnn_big64_9.dll"),
    "tar.xz": (lzma.compress(b"tar"), "is an archive for Linux"),
    "a wheel for Linux": (zipped({"nvidia/cudnn/lib/libcudnn.so.9": ""}), "is an archive for Linux"),
    "something else": (zipped({"readme.txt": ""}), "holds no cuDNN for Windows"),
    "another CUDA": (zipped(GOOD, "cudnn-windows-x86_64-9.10.2.21_cuda11-archive"), "is built for CUDA 11"),
    "too old": (zipped(cudnn_files("8.0.5"), "cuda"), "cuDNN 8.0 has no build for CUDA 12"),
    "two builds": (with_two_of_a_name(), "more than one file for"),
    **{name: (zipped({**GOOD, name: "x"}), "leads outside its folder") for name in OUTSIDE},
}


@pytest.mark.parametrize("check_mode", [False, True])
@pytest.mark.parametrize("case", BAD_ZIPS)
def test_a_bad_zip_leaves_the_old_files(desktop, case, check_mode):
    desktop.run_installer("12.4")
    desktop.ok("cudnn_install", version="8.9")
    desktop.put(SRC, BAD_ZIPS[case][0])
    assert BAD_ZIPS[case][1] in desktop.refused("cudnn_install", src=SRC, check_mode=check_mode)


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_MEMBERS", "more than 3 members"), ("MAX_UNPACKED_BYTES", "unpacks to")]
)
def test_the_limits(desktop, monkeypatch, limit, words):
    monkeypatch.setattr(remote, limit, 3)
    desktop.put(SRC, zipped(GOOD))
    assert words in desktop.refused("cudnn_install", src=SRC, cuda_home=r"C:\new\folder", cuda_version=12)


def test_what_the_request_contradicts(desktop):
    assert "there is no toolkit" in desktop.refused("cudnn_install", version=9)
    desktop.plug(["RTX 3080"], "581.57")
    desktop.run_installer("11.1")
    desktop.put(SRC, zipped(cudnn_files("8.0.5"), "cuda"))
    assert "holds cuDNN 8.0.5, and not 8.1" in desktop.refused("cudnn_install", src=SRC, version="8.1")
    assert "has the SHA-256" in desktop.refused("cudnn_install", src=SRC, checksum="0" * 64)
    assert "built for CUDA 10" in desktop.refused("cudnn_install", src=r"C:\cudnn-10.2-windows10-x64-v8.0.5.39.zip")
    assert rf"{ROOT}\v11.1 holds CUDA 11.1" in desktop.refused(
        "cudnn_install", cuda_home=rf"{ROOT}\v11.1", cuda_version=12
    )


@pytest.mark.parametrize(("version", "needs"), [("8.2.4", False), ("8.3.3", True), ("8.9.3", True), ("8.9.7", False)])
def test_a_missing_zlib_is_named(desktop, version, needs):
    desktop.run_installer("11.8")
    desktop.put(SRC, zipped(cudnn_files(version)))
    assert ("zlibwapi.dll" in str(desktop.ok("cudnn_install", src=SRC)["notes"])) is needs
    for zlib in (b"", downloads.program(cpu=0x14C), downloads.program()):
        assert [row["code"] for row in desktop.facts()["problems"]] == ["cudnn_needs_zlib"] * needs
        desktop.put(r"C:\工具\my tools\zlibwapi.dll", zlib)
    assert desktop.facts()["problems"] == []


def test_a_release_that_the_mirror_lacks(desktop, mirror):
    desktop.run_installer("12.4")
    downloads.publish_cudnn(mirror.root, "9.5.1.17", [11])
    assert "only for CUDA 11" in desktop.refused("cudnn_install", version="9.5")


@pytest.mark.parametrize("home", [rf"{ROOT}\v12.4\bin", rf"{ROOT}\v12.5", ROOT, r"C:\elsewhere"])
def test_a_home_without_a_toolkit(desktop, home):
    real = desktop.run_installer("12.4")
    assert f"holds no CUDA toolkit. Fix: Give one of: {real}." in desktop.refused("cudnn_install", cuda_home=home)


def test_a_folder_of_its_own(desktop):
    assert "is not on Path" in desktop.ok("cudnn_install", cuda_home=r"C:\own", cuda_version=12)["notes"][0]
    assert "not expanded" in desktop.refused("cudnn_install", cuda_home="%CUDA_PATH%")


@pytest.mark.parametrize(
    ("content", "is_ruined"),
    [(bytes(5000), True), (downloads.program()[:3000], True), (b"MZ", True), (downloads.program(size=3000), False)],
    ids=["zeroed", "cut", "cut in its header", "another build"],
)
def test_a_ruined_dll_comes_back_and_the_sites_own_stays(desktop, content, is_ruined):
    dll = rf"{desktop.run_installer('12.4')}\bin\cudnn_graph64_9.dll"
    desktop.put(SRC, zipped({**GOOD, "bin/cudnn_graph64_9.dll": downloads.program()}))
    desktop.ok("cudnn_install", src=SRC)
    desktop.put(dll, content)
    assert [row["code"] for row in desktop.facts()["problems"]] == ["cudnn_files_damaged"] * is_ruined
    assert desktop.ok("cudnn_install", src=SRC)["changed"] is is_ruined
    assert desktop.file(dll).read_bytes() == (downloads.program() if is_ruined else content)


def test_half_a_copy_by_hand_is_not_called_fine(desktop):
    home = desktop.run_installer("12.4")
    desktop.put(rf"{home}\bin\cudnn64_9.dll", "MZ by hand")
    assert [(row["code"], row["severity"]) for row in desktop.facts()["problems"]] == [("cudnn_files_damaged", "error")]
    assert "replace: true" in desktop.refused("cudnn_install")
    for name in (name for name in GOOD if name.endswith(".dll")):
        desktop.put(rf"{home}\{name}", "MZ by hand")
    assert "has no headers" in desktop.ok("cudnn_install")["notes"][0]
