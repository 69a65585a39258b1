"""NCCL and its like on a scratch host. Names and versions are those of tests/lab/data/packages/libraries.yml."""

import hashlib
import itertools
import json
import zipfile

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.libraries.component import LibrariesComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.lockfile import LockedStack, Release
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.libraries import read_libraries
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.libraries import LIBRARIES_CALL
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.cuda.libraries import find_libraries

from tests.lab.packaging.payload import release

from .conftest import PLAN, TOOLKIT, UNINSTALL
from .programs import Programs
from .repository import DEBS, LIB, Deb, library

LIBRARIES = LIBRARIES_CALL, LibrariesComponent().provision
HOME, CONF = "/usr/local/cuda-13.0", "/etc/ld.so.conf.d/gpufleet-cutensor.conf"


def nccl(version, cuda):
    build = f"{version}-1+cuda{cuda}"
    return [Deb("libnccl2", build, "", library("libnccl", version, 2)), Deb("libnccl-dev", build, "libnccl2")]


def cutensor(cuda):
    runtime, files = f"libcutensor2-cuda-{cuda}", library(f"libcutensor/{cuda}/libcutensor", "2.8.1", 2)
    files[f"{LIB}/libcutensor/{cuda}/libcutensor.so.2"] = "-> libcutensor.so.2.8.1"
    return [Deb(runtime, "2.8.1.0-1", "", files), Deb(f"libcutensor2-dev-cuda-{cuda}", "2.8.1.0-1", runtime)]


def tensorrt(build):
    return [
        Deb("libnvinfer10", build, "", library("libnvinfer", "10.16.1", 10)),
        Deb("libnvinfer-dev", build, "libnvinfer10 libnvinfer-headers-dev"),
        Deb("libnvinfer-headers-dev", build),
    ]


OFFERED = [
    *nccl("2.30.7", "13.3"),
    *nccl("2.28.3", "13.0"),
    *nccl("2.28.3", "12.9"),
    *nccl("2.27.7", "13.0"),
    *cutensor(13),
    *cutensor(12),
    *tensorrt("10.16.1.11-1+cuda13.2"),
    *tensorrt("10.16.1.11-1+cuda12.9"),
    Deb("libnvinfer10", "10.0.1.6-1+cuda13.0", "nvidia-open"),  # made up: one that would bring a driver
]


@pytest.fixture(autouse=True)
def offered(monkeypatch):
    monkeypatch.setattr(Programs, "ldconfig", lambda self: None, raising=False)
    DEBS.extend(OFFERED)
    yield
    del DEBS[-len(OFFERED) :]


@pytest.fixture
def node(with_driver):
    with_driver.run(TOOLKIT, version="13.0")
    return with_driver


def toolkits(*versions, method="package"):
    return [{"version": version, "path": f"/usr/local/cuda-{version}", "method": method} for version in versions]


def wheel(folder, name="nvidia_nccl_cu13-2.28.9-py3-none-manylinux_2_27_x86_64.whl", file="libnccl.so.2"):
    with zipfile.ZipFile(folder / name, "w") as archive:
        archive.writestr(f"nvidia/nccl/lib/{file}", release("versions.c", file, "2.28.9"))
        archive.writestr("nvidia/nccl/include/nccl_device/core.h", "")
        archive.writestr("nvidia/nccl/lib/__init__.py", "")
    return str(folder / name)


@pytest.mark.parametrize(
    "written",
    [
        ["nccl=2.28", "cutensor"],
        "\ufeffNCCL 2.28, cuTENSOR\r\n",
        "nccl==v2.28 libcutensor",
        "[nccl=2.28, cutensor]",
        '{"nccl": "2.28", "cutensor": null}',
        {"nccl": 2.28, "cutensor": True, "nvshmem": False, "tensorrt": "none"},
        [{"nccl": {"version": "2.28.x"}}, {"name": "cutensor"}, "cutensor"],
    ],
)
def test_the_variable_is_read_as_people_write_it(written):
    assert [(row.library.name, row.version) for row in read_libraries(written)] == [
        ("nccl", "2.28"),
        ("cutensor", "auto"),
    ]


@pytest.mark.parametrize(
    ("written", "error"),
    [
        ("cudnn", "has no library"),
        ({"nccl": 2.3}, "also makes of 2.30"),
        ({"nccl": "new"}, "not a version"),
        (["nccl=2.28", "nccl=2.27"], "twice"),
        ([["nccl"]], "a list inside a list"),
        (["nccl"] * 10**5, "at most 16"),
        ({"nccl": {"prefix": "/opt"}}, "has the key"),
        ({"nccl": {"method": "archive"}}, "lists no archives"),
        ({"nccl": {"src": "nccl.whl"}}, "neither a URL nor an absolute path"),
        ({"nccl": {"src": "https://example.org/nvidia_nccl_cu13-2.28.9-py3.whl"}}, "no checksum"),
        ({"nccl": {"src": "/srv/nccl.whl"}}, "does not tell its version"),
        ({"nccl": {"src": "/srv/nccl_2.28.9-1+cuda13.0_x86_64.txz", "version": "2.27"}}, "is version 2.28.9"),
        ({"tensorrt": {"src": "/srv/TensorRT.tar.gz"}}, "only from a repository"),
    ],
)
def test_a_mistake_in_the_variable_is_named(written, error):
    with pytest.raises(Refusal, match=error):
        read_libraries(written)


@pytest.mark.parametrize(
    ("cuda", "version", "build"),
    [
        ("13.0", "auto", "2.28.3-1+cuda13.0"),
        ("13.2", "auto", "2.28.3-1+cuda13.0"),
        ("13.4", "auto", "2.30.7-1+cuda13.3"),
        ("12.4", "auto", "2.28.3-1+cuda12.9"),
        ("13.0", "2.30", "2.30.7-1+cuda13.3"),
        ("13.0", "2.27", "2.27.7-1+cuda13.0"),
    ],
)
def test_nccl_is_the_build_for_the_toolkits_cuda_and_is_held(host, cuda, version, build):
    host.converge(LIBRARIES, libraries={"nccl": version}, toolkits=toolkits(cuda))
    assert host.read("holds") == {"libnccl2": build, "libnccl-dev": build}


def test_dependencies_are_of_the_same_build(host):
    host.converge(LIBRARIES, libraries="tensorrt", toolkits=toolkits("12.9"))
    assert host.read("holds")["libnvinfer-headers-dev"] == "10.16.1.11-1+cuda12.9"


@pytest.mark.parametrize(
    ("libraries", "error"), [("tensorrt=10.0", "would change the driver"), ("nccl=2.99", "one of 2.30.7, 2.28.3")]
)
def test_a_refusal_changes_nothing(host, libraries, error):
    before = host.files()
    with pytest.raises(Refusal, match=error):
        host.run(LIBRARIES, libraries=libraries, toolkits=toolkits("13.0"))
    assert host.files() == before


def test_they_are_moved_repaired_and_removed(node):
    before = node.files()
    node.converge(LIBRARIES, libraries="nccl=2.27, cutensor")
    assert f"{LIB}/libcutensor/13" in node.files()[CONF].splitlines()
    assert node.run(LIBRARIES, libraries="nccl").changes == []
    node.converge(LIBRARIES, libraries="nccl=2.28")
    node.unpack("libnccl-dev", None)
    node.run(LIBRARIES, libraries="nccl")
    assert node.read("packages")["libnccl-dev"] == "2.28.3-1+cuda13.0"
    node.converge(LIBRARIES, libraries="nccl", state="absent")
    assert "libcutensor2-cuda-13" in node.read("holds") and "libnccl2" not in node.read("packages")
    node.converge(LIBRARIES, state="absent")
    assert node.files() == before


def test_someone_elses_packages_stay(node):
    node.unpack("libnccl2", "2.27.7-1+cuda13.0")
    assert node.run(LIBRARIES, libraries="nccl").changes == []
    node.converge(LIBRARIES, libraries="nccl=2.27")
    assert "so it stays" in node.converge(LIBRARIES, libraries="nccl", state="absent").notes[0]
    assert "libnccl2" in node.read("packages") and "libnccl2" not in node.read("holds")


def test_auto_does_not_replace_someone_elses_build_for_another_cuda(host):
    host.unpack("libnccl2", "2.27.7-1+cuda13.0")
    with pytest.raises(Refusal, match="not for CUDA 12, and someone else installed it"):
        host.run(LIBRARIES, libraries="nccl", toolkits=toolkits("12.9"))


def test_the_packages_stay_with_the_cuda_major_that_has_them(host):
    host.run(LIBRARIES, libraries="nccl", toolkits=toolkits("12.9"))
    result = host.run(LIBRARIES, libraries="nccl", toolkits=toolkits("13.0", "12.9"))
    assert result.changes == [] and "CUDA 13.0 has none of its own" in result.notes[0]


def test_auto_leaves_the_packages_to_a_toolkit_that_stays(host):
    host.toolkit("12.9.1")
    host.run(LIBRARIES, libraries="nccl", toolkits=toolkits("12.9"))
    result = host.run(LIBRARIES, libraries="nccl", toolkits=toolkits("13.0"))
    assert result.changes == [] and "names a version to move to" in result.notes[0]
    host.run(LIBRARIES, libraries="nccl=2.28", toolkits=toolkits("13.0"))
    assert host.read("packages")["libnccl2"] == "2.28.3-1+cuda13.0"


def test_a_new_node_places_the_packages_as_the_lockfile_has_them(host):
    releases = {"nccl package for CUDA 12": {"version": "2.28.3"}}
    host.run(LIBRARIES, libraries="nccl", toolkits=toolkits("13.0", "12.9"), releases=releases)
    assert host.read("packages")["libnccl2"] == "2.28.3-1+cuda12.9"


def test_nothing_goes_into_someone_elses_toolkit(host):
    sdk = {"version": "12.6", "path": "/opt/nvidia/hpc_sdk/cuda/12.6", "method": "archive", "is_theirs": True}
    host.run(LIBRARIES, libraries="cutensor", toolkits=[sdk])
    assert "libcutensor2-cuda-12" in host.read("packages") and not host.path(sdk["path"]).exists()


def test_a_toolkit_without_its_library_is_drift():
    copy = {"name": "cutensor", "version": "2.8.1.0", "cuda_major": 13, "managed": True}
    facts = {"libraries": [copy], "toolkits": [{"version": "13.0.2"}, {"version": "12.9.1"}]}
    options = {"libraries": "cutensor", "state": "present", "cuda_versions": ["13.0", "12.9"]}
    (difference,) = LibrariesComponent().drift(options, facts, None)
    assert difference.message.startswith("cuTENSOR for CUDA 12 is asked for")


def test_an_install_that_is_killed_at_any_step_is_finished_by_the_next(node, tmp_path):
    for step in itertools.count():
        twin = node.copy(tmp_path / str(step))
        if not twin.is_killed(step, LIBRARIES, libraries="cutensor"):
            break
        twin.run(LIBRARIES, libraries="cutensor")
        assert {"libcutensor2-cuda-13", "libcutensor2-dev-cuda-13"} <= set(twin.read("holds")) and CONF in twin.files()
    assert step > 2


def test_a_wheel_goes_into_the_toolkit_and_leaves_with_it(with_driver, tmp_path):
    host, before, asked = with_driver, with_driver.files(), {"nccl": {"src": wheel(tmp_path)}}
    host.run(TOOLKIT, version="13.0")
    host.converge(LIBRARIES, libraries=asked)
    files = host.files()
    assert files[f"{HOME}/lib64/libnccl.so"] == "libnccl.so.2" and f"{HOME}/include/nccl_device/core.h" in files
    assert f"{HOME}/lib64/__init__.py" not in files

    def look(session):
        session.result["found"] = find_libraries(session.machine, session.host, session.host.toolkits)

    assert host.run(({}, look)).found == (("nccl", "2.28.9", 13, f"{HOME}/lib64/libnccl.so.2", "archive", True),)
    host.path(f"{HOME}/lib64/libnccl.so.2").unlink()
    assert host.converge(LIBRARIES, libraries=asked).changes == [f"repair NCCL 2.28.9 in {host.path(HOME)}"]
    host.run(TOOLKIT, version="13.0", state="absent")
    assert host.files() == before


@pytest.mark.parametrize("dry", [True, False])
@pytest.mark.parametrize(
    ("name", "file", "error"),
    [
        ("nvidia_nccl_cu12-2.28.9-py3-none-any.whl", "libnccl.so.2", "built for CUDA 12"),
        ("nvidia_nccl_cu13-2.28.9-py3-none-manylinux_2_27_aarch64.whl", "libnccl.so.2", "built for aarch64"),
        ("cutensor_cu13-2.8.1-py3-none-any.whl", "libcutensor.so.2", "holds no libnccl.so.2"),
    ],
)
def test_the_wrong_wheel_is_refused(node, tmp_path, name, file, error, dry):
    before = node.files()
    with pytest.raises(Refusal, match=error):
        node.run(LIBRARIES, dry, libraries={"nccl": {"src": wheel(tmp_path, name, file)}})
    assert node.files() == before


def test_a_copy_that_was_put_there_by_hand_is_not_replaced(node, tmp_path):
    node.write(f"{HOME}/lib64/libnccl.so.2", "theirs")
    with pytest.raises(Refusal, match="copied in by hand"):
        node.run(LIBRARIES, libraries={"nccl": {"src": wheel(tmp_path)}})


def test_uninstall_takes_them_all(host, tmp_path):
    before = host.files()
    host.run(TOOLKIT, version="13.0")
    host.run(LIBRARIES, libraries={"nccl": {"src": wheel(tmp_path)}, "cutensor": "auto"})
    host.run(UNINSTALL)
    assert host.files() == before


def test_a_plan_has_a_step_that_carries_no_src(node, tmp_path):
    src = wheel(tmp_path)
    checksum = hashlib.sha256((tmp_path / src).read_bytes()).hexdigest()
    options = {"libraries": {"nccl": {"src": src, "checksum": checksum}, "cutensor": None}}
    (step,) = node.run(PLAN, dry=True, libraries=options).steps["libraries"]
    assert step["summary"] == f"NCCL 2.28.9 for CUDA 13 in {HOME}; cuTENSOR 2.8.1.0 for CUDA 13"
    assert src not in json.dumps(step)


def test_a_lockfile_keeps_the_build(node, tmp_path):
    twin = node.copy(tmp_path / "twin")
    node.run(LIBRARIES, libraries="nccl=2.27")
    entry = node.run(PLAN, dry=True, describe="entry", libraries={"libraries": ["nccl"]}).entry
    assert entry["add_ons"] == {"libraries": {"nccl package for CUDA 13": {"version": "2.27.7"}}}
    locked = {"file": "gpufleet.lock", "stacks": [entry], "variables": {}}
    (step,) = twin.run(PLAN, dry=True, locked=locked, libraries={"libraries": ["nccl"]}).steps["libraries"]
    twin.run(LIBRARIES, libraries="nccl", toolkits=step["toolkits"], releases=step["releases"])
    assert twin.read("packages")["libnccl2"] == "2.27.7-1+cuda13.0"
    for other in ("nccl=2.28", "cutensor"):
        with pytest.raises(Refusal, match="the locked stack has"):
            twin.run(PLAN, dry=True, locked=locked, libraries={"libraries": other})


@pytest.mark.parametrize(
    ("libraries", "state", "locked", "kinds"),
    [
        ("nccl", "present", None, []),
        ("nccl=2.28", "present", "2.28.3", []),
        ("nccl=2.27", "present", None, ["version"]),
        ("nccl", "present", "2.27.7", ["version"]),
        ("cutensor", "present", None, ["leftover", "version"]),
        ([], "absent", None, ["leftover"]),
        ("cutensor", "absent", None, []),
    ],
)
def test_drift(libraries, state, locked, kinds):
    copy = {"name": "nccl", "version": "2.28.3", "cuda_major": 13, "managed": True}
    facts = {"libraries": [copy], "toolkits": [{"version": "13.0.2"}]}
    entry = locked and LockedStack("node", add_ons={"libraries": {"nccl package for CUDA 13": Release(locked)}})
    assert [
        row.kind for row in LibrariesComponent().drift({"libraries": libraries, "state": state}, facts, entry)
    ] == kinds


def test_drift_names_the_locked_version_of_a_missing_library():
    entry = LockedStack("node", add_ons={"libraries": {"cutensor package for CUDA 13": Release("2.8.1.0")}})
    facts = {"libraries": [], "toolkits": [{"version": "13.0.2"}]}
    options = {"libraries": "cutensor", "state": "present", "cuda_versions": ["13.0"]}
    (difference,) = LibrariesComponent().drift(options, facts, entry)
    assert difference.message.startswith("cuTENSOR 2.8.1.0 for CUDA 13 is asked for")
