"""cuda_toolkit and the machine's variables."""

import base64
import fcntl
import json

import pytest

from tests.lab.windows import downloads
from tests.lab.windows.simulated import PATH

from .conftest import ROOT

V12, V13 = rf"{ROOT}\v12.4", rf"{ROOT}\v13.0"


def test_install_second_run_and_exact_removal(desktop, mirror):
    fresh = desktop.snapshot()
    predicted = desktop.ok("cuda_toolkit", version="12.4", check_mode=True)
    assert desktop.snapshot() == fresh and not [path for path in mirror.requests if path.endswith(".zip")]

    result = desktop.ok("cuda_toolkit", version="12.4")
    assert (result["changes"], result["diff"]) == (predicted["changes"], predicted["diff"])
    assert result["changed"] and result["changes"][0] == f"install CUDA 12.4.1 in {V12}"
    assert [name for name in desktop.files(V12) if not name.startswith("doc/")] == [
        "bin/cublas64_12.dll",
        "bin/cudart64_12.dll",
        "bin/nvcc.exe",
        "bin/nvcc.profile",
        "extras/demo_suite/bandwidthTest.exe",
        "extras/demo_suite/deviceQuery.exe",
        "extras/visual_studio_integration/MSBuildExtensions/CUDA.props",
        "include/cublas.h",
        "include/cuda.h",
        "lib/x64/cudart.lib",
    ]
    variables = desktop.variables
    assert (variables["CUDA_PATH"], variables["CUDA_PATH_V12_4"], variables["Path"]) == (V12, V12, rf"{PATH}{V12}\bin;")

    installed = desktop.snapshot()
    mirror.requests.clear()
    assert not desktop.ok("cuda_toolkit", version="12.4")["changed"]
    assert not desktop.ok("cuda_toolkit")["changed"]
    assert desktop.ok("cuda_toolkit", state="absent", check_mode=True)["changed"]
    assert (desktop.snapshot(), mirror.requests) == (installed, [])

    assert desktop.ok("cuda_toolkit", version="12.4", state="absent")["changed"]
    assert desktop.snapshot() == fresh
    assert not desktop.ok("cuda_toolkit", state="absent")["changed"]


def test_side_by_side_leaves_the_default_until_asked(desktop):
    fresh = desktop.snapshot()
    desktop.ok("cuda_toolkit", version="12.4")
    desktop.ok("cuda_toolkit", version="13.0")
    assert desktop.variables["CUDA_PATH"] == V12
    assert desktop.variables["Path"] == rf"{PATH}{V12}\bin;{V13}\bin;{V13}\bin\x64;"

    desktop.ok("cuda_toolkit", version="13.0", default=True)
    assert desktop.variables["CUDA_PATH"] == V13
    assert desktop.variables["Path"] == rf"{PATH}{V13}\bin;{V13}\bin\x64;{V12}\bin;"
    assert not desktop.ok("cuda_toolkit", version="13.0", default=True)["changed"]

    desktop.ok("cuda_toolkit", version="13", state="absent")
    assert (desktop.variables["CUDA_PATH"], desktop.variables["Path"]) == (V12, rf"{PATH}{V12}\bin;")
    desktop.ok("nvidia_uninstall")
    assert desktop.snapshot() == fresh


def test_a_toolkit_of_nvidias_installer_is_kept_and_gets_the_default_back(desktop, mirror):
    home = desktop.run_installer("11.1")
    before = desktop.snapshot()
    assert not desktop.ok("cuda_toolkit", version="11.1")["changed"] and not mirror.requests
    assert not desktop.ok("cuda_toolkit", version="11.1", state="absent")["changed"]
    desktop.ok("cuda_toolkit", version="12.4", default=True)
    assert desktop.variables["Path"].startswith(rf"{V12}\bin;{home}\bin;")
    assert "would overwrite it" in desktop.refused("cuda_toolkit", version="12.9", prefix=home)
    desktop.ok("cuda_toolkit", state="absent")
    assert desktop.snapshot() == before


def test_what_the_site_changed_outlasts_removal(desktop):
    desktop.ok("cuda_toolkit", version="12.4")
    desktop.put(rf"{V12}\bin\nvcc.profile", "edited")
    desktop.put(rf"{V12}\include\mine.h", "mine")
    desktop.set_variables(Path=desktop.variables["Path"] + r"C:\later", CUDA_PATH=r"C:\theirs")
    desktop.put(r"C:\theirs\bin\nvcc.exe", "MZ")
    assert not desktop.ok("cuda_toolkit", version="12.4")["changed"]
    result = desktop.ok("cuda_toolkit", state="absent")
    assert result["notes"] == [rf"{V12}\bin\nvcc.profile was changed after its install, and stays."]
    assert desktop.files(V12) == ["bin/nvcc.profile", "include/mine.h"]
    assert (desktop.variables["Path"], desktop.variables["CUDA_PATH"]) == (PATH + r"C:\later", r"C:\theirs")


@pytest.mark.parametrize("typed", [r"C:\软件 目录\cuda [12]", '"C:/软件 目录/cuda [12]/" '])
def test_a_prefix_with_spaces_and_chinese(desktop, typed):
    fresh, home = desktop.snapshot(), r"C:\软件 目录\cuda [12]"
    desktop.ok("cuda_toolkit", version="12.4", prefix=typed, components=["runtime"])
    assert desktop.files(home) == ["bin/cublas64_12.dll", "bin/cudart64_12.dll"]
    assert desktop.file(r"C:\软件 目录").stat().st_mode & 0o777 == 0o750, "The stand-in's mark of a protected folder."
    assert not desktop.ok("cuda_toolkit", version="12.4", prefix=home, components=["runtime"])["changed"]
    desktop.ok("cuda_toolkit", version="12.4", prefix=home, components=["compiler"])
    assert {"bin/nvcc.exe", "bin/cublas64_12.dll"} <= set(desktop.files(home))
    desktop.ok("nvidia_uninstall")
    assert desktop.snapshot() == fresh


def test_missing_files_come_back_and_another_update_replaces(desktop):
    desktop.ok("cuda_toolkit", version="12.4.0")
    whole = desktop.files(V12)
    desktop.file(rf"{V12}\bin\nvcc.exe").unlink()
    desktop.put(rf"{V12}\include\cuda.h", "")
    assert [row["code"] for row in desktop.facts()["problems"]] == ["toolkit_files_damaged"]
    assert desktop.ok("cuda_toolkit")["changes"] == [f"install CUDA 12.4.0 in {V12}"]
    assert desktop.files(V12) == whole
    assert desktop.file(rf"{V12}\include\cuda.h").read_text().startswith("#define")
    desktop.ok("cuda_toolkit", version="12.4.1")
    assert desktop.file(rf"{V12}\bin\nvcc.exe").read_text() == "MZ nvcc 12.4.1"


def test_the_next_run_finishes_an_interrupted_one(desktop):
    fresh = desktop.snapshot()
    desktop.ok("cuda_toolkit", version="12.4.0")
    record = desktop.file(rf"{V12}\.gpufleet\toolkit.json")
    old = json.loads(record.read_text())["files"]
    desktop.ok("cuda_toolkit", version="12.4.1")
    new = json.loads(record.read_text())
    record.write_text(json.dumps({**new, "complete": False, "files": old + new["files"]}))
    desktop.put(rf"{V12}\bin\nvcc.exe", "MZ nvcc 12.4.0")
    desktop.put(rf"{V12}\.gpufleet\work\new-1", "left over")
    assert "is half installed" in desktop.facts()["problems"][0]["message"]
    assert desktop.ok("cuda_toolkit", version="12.4.1")["changed"]
    assert desktop.file(rf"{V12}\bin\nvcc.exe").read_text() == "MZ nvcc 12.4.1"
    desktop.ok("nvidia_uninstall")
    assert desktop.snapshot() == fresh


def test_an_error_half_way_puts_the_old_files_back(desktop, mirror):
    desktop.ok("cuda_toolkit", version="12.4.0")
    parts = downloads.toolkit_parts("12.4.1")
    parts["libcublas"]["lib/zz.txt"] = "comes last"
    downloads.publish_toolkit(mirror.root, "12.4.1", parts)
    desktop.file(rf"{V12}\lib\zz.txt").mkdir()
    before, record = desktop.snapshot(), "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.4/.gpufleet/toolkit.json"
    assert desktop.run("cuda_toolkit", version="12.4.1")["failed"]
    after = desktop.snapshot()
    assert json.loads(after.pop(record)) == json.loads(before.pop(record)) and after == before


@pytest.mark.parametrize("check_mode", [False, True])
@pytest.mark.parametrize("options", [{"version": "12.4.1"}, {"state": "absent"}])
def test_a_dll_in_use(desktop, options, check_mode):
    desktop.ok("cuda_toolkit", version="12.4.0")
    with desktop.file(rf"{V12}\bin\cudart64_12.dll").open() as loaded:
        fcntl.flock(loaded, fcntl.LOCK_SH)
        message = desktop.refused("cuda_toolkit", check_mode=check_mode, **options)
    assert "cudart64_12.dll is in use" in message and "tasklist" in message


@pytest.mark.parametrize(
    ("card", "driver", "options", "words"),
    [
        ("RTX 4090", "560.94", {"version": "13.0"}, "Driver 560.94 cannot run CUDA 13.0, which needs 580 or later"),
        ("RTX 4090", "526.98", {"version": "12.4"}, "Driver 526.98 cannot run CUDA 12.4, which needs 527.41 or later"),
        ("GTX 1080", "581.57", {"version": "13.0"}, "its last toolkit is 12.9"),
        ("RTX 3080", "581.57", {"version": "11.1"}, "Run NVIDIA's installer"),
        ("RTX 4090", "581.57", {"version": "12.6"}, "has no archives of CUDA 12.6"),
        ("RTX 4090", "581.57", {"method": "conda", "prefix": "env"}, "The method conda is for Linux"),
        ("RTX 4090", "581.57", {"src": r"C:\cuda_12.4.1_551.78_windows.exe"}, "src is for Linux"),
        ("RTX 4090", "581.57", {"prefix": "/opt/cuda"}, "not a whole Windows path"),
        ("RTX 4090", "581.57", {"prefix": "C:\tools"}, "single quotes"),
        ("RTX 4090", "581.57", {"prefix": r"C:\a;b"}, "cannot go on the machine's Path"),
        ("RTX 4090", "581.57", {"prefix": "C:\\" + "x" * 118}, "at most 120 characters"),
        ("RTX 4090", "581.57", {"version": "12.4", "bundle": "http://127.0.0.1:1/bundle"}, "no files for Windows"),
    ],
)
def test_refusals(desktop, card, driver, options, words):
    desktop.plug([card], driver)
    assert words in desktop.refused("cuda_toolkit", **options)


@pytest.mark.parametrize(("driver", "series"), [("551.61", "12.4"), ("576.02", "12.9"), ("520.06", "11.8")])
def test_auto_goes_by_windows_driver_numbers(desktop, driver, series):
    desktop.plug(["RTX 4090"], driver)
    assert desktop.ok("cuda_toolkit", check_mode=True)["stack"]["toolkits"][0]["cuda"] == series


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-1] + b"x", "has the SHA-256"),
        (lambda data: data + b"x", "is larger than"),
        (None, "has no"),
    ],
)
def test_a_download_that_is_not_the_listed_one(desktop, mirror, damage, words):
    path = next(mirror.root.rglob("cuda_nvcc-*-12.4.1-archive.zip"))
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert words in desktop.refused("cuda_toolkit", version="12.4")


def test_a_junction_in_the_prefix(desktop):
    desktop.file(r"C:\cuda").mkdir()
    desktop.file(r"C:\cuda\bin").symlink_to(desktop.file(r"C:\Windows\System32"))
    assert "is a link" in desktop.refused("cuda_toolkit", version="12.4", prefix=r"C:\cuda")


@pytest.mark.parametrize(
    ("change", "words"),
    [({"format": 2}, "newer release"), ({"files": [{"path": "../../x", "sha256": ""}]}, "outside"), (None, "damaged")],
)
def test_a_record_that_cannot_be_followed(desktop, change, words):
    desktop.ok("cuda_toolkit", version="12.4")
    record = desktop.file(rf"{V12}\.gpufleet\toolkit.json")
    record.write_text(json.dumps({**json.loads(record.read_text()), **change}) if change else "{")
    assert words in desktop.refused("nvidia_uninstall")


def test_a_login_a_proxy_and_a_retry(desktop, mirror):
    mirror.authorization = "Basic " + base64.b64encode(b"me:s3cret!").decode()
    wrong = desktop.refused("cuda_toolkit", version="12.4", mirror=mirror.url.replace("//", "//me:wrong-one@"))
    assert "401" in wrong and "wrong-one" not in wrong
    mirror.requests.clear()
    mirror.failures.append(503)
    result = desktop.ok(
        "cuda_toolkit", version="12.4", mirror=mirror.url.replace("//", "//me:s3cret%21@"), proxy=mirror.url
    )
    assert "s3cret" not in json.dumps(result) and all(path.startswith("http://") for path in mirror.requests)
    assert mirror.authorization not in json.dumps([{**call, "addresses": None} for call in desktop.calls])


def test_no_proxy_and_a_mirror_in_a_folder(desktop, mirror):
    desktop.ok("cuda_toolkit", version="12.4", proxy=mirror.url, no_proxy="127.0.0.1")
    assert all(path.startswith("/") for path in mirror.requests)
    assert desktop.ok("cuda_toolkit", version="12.9", mirror=mirror.root.as_uri())["changed"]


def test_a_path_that_changes_during_the_download_is_not_overwritten(desktop, monkeypatch):
    call = desktop.call

    def after_another_installer(module, arguments, check_mode):
        if arguments.get("jobs"):
            desktop.set_variables(Path=PATH + r"C:\other")
        return call(module, arguments, check_mode)

    monkeypatch.setattr(desktop, "call", after_another_installer)
    assert "has just changed the machine's Path" in desktop.run("cuda_toolkit", version="12.4")["msg"]
    assert desktop.variables["Path"] == PATH + r"C:\other" and not desktop.file(V12).exists()


def test_a_cuda_path_that_an_uninstall_left_is_taken_over(desktop):
    desktop.put(rf"{ROOT}\v11.1\include\cudnn.h", "left over")
    desktop.set_variables(CUDA_PATH=rf"{ROOT}\v11.1")
    desktop.ok("cuda_toolkit", version="12.4")
    assert desktop.variables["CUDA_PATH"] == V12


def test_a_prefix_that_must_not_go_on_path(desktop):
    desktop.file(r"C:\cuda").mkdir()
    desktop.file(r"C:\cuda").chmod(0o777)
    assert "S-1-5-11 can change it" in desktop.refused("cuda_toolkit", version="12.4", prefix=r"C:\cuda")
    assert "belongs to Windows" in desktop.refused("cuda_toolkit", version="12.4", prefix=r"c:\windows")
    desktop.file(r"C:\cuda").chmod(0o755)
    assert desktop.ok("cuda_toolkit", version="12.4", prefix=r"C:\cuda")["changed"]
