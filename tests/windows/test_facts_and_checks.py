"""nvidia_gpu_facts, cuda_verify and the plan."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.role_result import role_result
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.modules.nvidia_gpu_facts import gather
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._fact_shape import fact_shape
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._groups import _generated
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.drift import _from_variables
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variables import Variables

from tests.lab.system import run, write
from tests.lab.windows.downloads import cudnn_files

from .conftest import ROOT

V12, V13 = rf"{ROOT}\v12.4", rf"{ROOT}\v13.0"
SMI = r"C:\Windows\System32\nvidia-smi.exe"
KINDS = {"string": str, "number": (int, float), "boolean": bool, "array": list, "object": dict, "any": object}


def assert_shape(value, shape, path=""):
    if value is None:
        return
    assert isinstance(value, KINDS[shape.kind]), path
    assert not shape.closed or value in shape.choices, path
    if shape.kind == "object":
        assert set(value) == set(shape.fields), path
        for name, item in value.items():
            assert_shape(item, shape.fields[name], f"{path}.{name}")
    for item in value if shape.kind == "array" else ():
        assert_shape(item, shape.item, path)


def test_the_facts_have_the_documented_shape(desktop, tmp_path):
    desktop.run_installer("11.8")
    desktop.provision(cuda_toolkit_version=["12.4"], cudnn_version="9.10")
    for name, text in cudnn_files("9.1.0", dlls="bin/11.8").items():
        desktop.put(rf"C:\Program Files\NVIDIA\CUDNN\v9.1\{name}", text)
    facts = desktop.facts(gather_subset=["usage"])
    assert_shape(facts, fact_shape())
    assert set(facts) == set(gather(Machine(str(tmp_path / "linux")), ["min"]))
    assert [facts["host"][key] for key in ("distribution", "release", "platform")] == ["windows", "11", "windows"]
    gpu = facts["gpus"][0]
    assert (facts["count"], gpu["pci_bus_id"], gpu["compute_capability"]) == (1, "0000:01:00.0", "8.9")
    assert [(row["version"], row["method"], row["default"], row["managed"]) for row in facts["toolkits"]] == [
        ("11.8", "installer", False, False),
        ("12.4.1", "archive", True, True),
    ]
    assert [(row["version"], row["cuda_major"], row["default"]) for row in facts["cudnn"]] == [
        ("9.10.2", 12, True),
        ("9", 11, False),
    ]
    assert {"gpu_driver_581", "gpu_cuda_12_4", "gpu_cudnn_9", "gpu_healthy", "gpu_arch_ada"} <= _generated(facts)


@pytest.mark.parametrize("driver", ["560.94", "520.06", "456.38"])
def test_without_nvidia_smi_the_registry_tells_the_driver(desktop, driver):
    desktop.plug(["RTX 3080", "RTX 3080"], driver)
    facts = desktop.facts(gather_subset=["min"])
    assert (facts["count"], facts["driver"]["installed_version"], facts["gpus"][0]["uuid"]) == (2, driver, None)


@pytest.mark.parametrize(
    ("damage", "state", "code"),
    [
        (lambda host: (host.plug(["RTX 4090"], None), host.file(SMI).unlink()), "absent", "driver_absent"),
        (lambda host: host.put(SMI, "#!/bin/sh\nexit 9"), "unresponsive", "driver_unresponsive"),
        (lambda host: host.put(SMI, "#!/bin/sh\nexec sleep 60"), "unresponsive", "driver_unresponsive"),
        (
            lambda host: (host.run_installer("12.4"), host.plug(["RTX 4090"], "526.98")),
            "ready",
            "toolkit_needs_newer_driver",
        ),
    ],
)
def test_a_broken_host_is_told_from_a_sound_one(desktop, damage, state, code):
    assert desktop.facts()["problems"] == []
    damage(desktop)
    facts = desktop.facts(timeout=2)
    assert (facts["driver"]["state"], [(row["code"], row["severity"]) for row in facts["problems"]]) == (
        state,
        [(code, "error")],
    )


def test_a_gpu_that_the_driver_does_not_list_and_one_that_is_gone(desktop):
    one = (desktop.folder / "smi.xml").read_text()
    desktop.plug(["RTX 4090", "RTX 4090"], "581.57")
    write(desktop.folder / "smi.xml", one)
    problems = desktop.facts(expected_gpus=3)["problems"]
    assert [(row["code"], row["gpus"]) for row in problems] == [
        ("gpu_unavailable", ["0000:02:00.0"]),
        ("gpu_missing", []),
    ]


def test_a_plan_predicts_what_the_roles_do(desktop, mirror):
    fresh = desktop.snapshot()
    variables = {"cuda_toolkit_version": ["13.0", "12.4"], "cudnn_version": {"13": "9.28", "12": "9.10"}}
    variables["nvidia_driver_version"] = "570"  # of the Linux hosts beside it
    plan = desktop.plan(**variables)
    assert desktop.snapshot() == fresh and not plan["steps"]["driver"] and plan["download_bytes"] > 0
    desktop.provision(**variables)
    mirror.requests.clear()
    second = desktop.plan(**variables)
    assert (second["changes"], mirror.requests, second["steps"]["verify"]) == ([], [], [{"skip": []}])
    for result in (role_result({"__stack_plan": row})["result"] for row in (plan, second)):
        found = [(row["cuda_home"], row["cudnn_version"]) for row in result["toolkits"]]
        assert found == [(V13, "9.28.1"), (V12, "9.10.2")]
    assert desktop.variables["CUDA_PATH"] == V13

    desktop.provision(cuda_toolkit_version="12.4", cudnn_state="absent")
    assert [row["path"] for row in desktop.facts()["cudnn"]] == [rf"{V13}\bin"]
    assert desktop.provision(cuda_toolkit_state="absent")["after"]["cudnn"] == []
    assert desktop.snapshot() == fresh


def test_a_host_without_a_gpu_or_without_a_driver(desktop):
    desktop.file(SMI).unlink()
    desktop.plug([], None)
    assert desktop.plan()["skipped_because"] == "No NVIDIA GPU."
    desktop.plug(["RTX 4090"], None)
    assert (
        "CUDA 12.4 needs driver 551.61 or later"
        in desktop.plan(cuda_toolkit_version="12.4", cudnn_version="none")["notes"][0]
    )
    assert "No NVIDIA driver runs" in desktop.run("cuda_verify")["msg"]


def test_what_is_not_for_windows(desktop):
    for value in (None, False, "no"):
        message = desktop.refused("nvidia_stack_info", from_variables=True, variables={"gpufleet_windows": value})
        assert "gpufleet_windows: true" in message
    assert "builds for Linux" in desktop.refused("nvidia_stack_info", framework="torch")
    for module in ("nvidia_driver", "nvidia_container_toolkit", "nvidia_gpu_health"):
        assert f"{module} does not work on Windows" in desktop.refused(module)
    assert desktop.calls == []
    notes = desktop.plan(gpufleet_lockfile="/nowhere", gpufleet_container_toolkit=True, cuda_libraries=["nccl"])[
        "notes"
    ]
    assert notes == ["Left out, as it is for Linux: libraries, container_toolkit, gpufleet_lockfile."]


def test_the_report_finds_drift(desktop):
    desktop.provision(cuda_toolkit_version="12.4", cudnn_version="9.10")
    facts = desktop.facts()

    def drift(**variables):
        return [row.message for row in _from_variables(facts, Variables(variables), None)]

    assert drift() == drift(cuda_toolkit_version="12.4", cudnn_version="9.10", nvidia_driver_version=570) == []
    assert drift(cudnn_version="9.28") == ["cuDNN 9.28 for CUDA 12 is asked for, and is not installed."]
    elsewhere = {"version": "12.4", "prefix": r"D:\cuda"}
    assert drift(cuda_toolkit_version=elsewhere) == ["CUDA 12.4 is asked for, and is not installed."]


def program(text, status=0):
    return f"#!/bin/sh\necho '{text}'\nexit {status}\n"


@pytest.fixture
def working(desktop):
    """Its programs and DLLs run, as files for Linux."""
    desktop.add_libcuda("581.57")
    desktop.provision(cuda_toolkit_version="12.4", cudnn_version="9.10")
    desktop.put(rf"{V12}\bin\nvcc.exe", program("Cuda compilation tools, release 12.4, V12.4.131"))
    for demo in ("deviceQuery", "bandwidthTest"):
        desktop.put(rf"{V12}\extras\demo_suite\{demo}.exe", program("Result = PASS"))
    build_cudnn(desktop, 91002)
    return desktop


def build_cudnn(desktop, number):
    source = f"unsigned long cudnnGetVersion(void) {{ return {number}; }}"
    run("gcc", "-shared", "-fPIC", "-xc", "-o", desktop.file(rf"{V12}\bin\cudnn64_9.dll"), "-", input=source)


def test_a_sound_host_passes(working):
    result = working.ok("cuda_verify")
    passed = [(row["kind"], row["reason"]) for row in result["checks"] if row["status"] == "passed"]
    assert [kind for kind, __ in passed] == ["driver", "bandwidth", "toolkit", "cudnn", "toolkit_gpu", "toolkit_gpu"]
    assert {("toolkit", "nvcc -V says 12.4.131."), ("cudnn", "cudnnGetVersion says 9.10.2.")} <= set(passed)
    assert result["passed"] and result["summary"] == "6 passed, 2 skipped"


def test_a_busy_gpu_gets_no_work(working):
    working.plug(["RTX 4090"], "581.57", percent=98)
    checks = working.ok("cuda_verify", checks=["driver", "bandwidth", "toolkit_gpu"])["checks"]
    assert [row["status"] for row in checks] == ["passed", "skipped", "skipped", "skipped"]


def fault(line):
    return lambda host: write(host.folder / "etc/lab/cuda-fault", line)


@pytest.mark.parametrize(
    ("damage", "kind", "words"),
    [
        (fault("cuInit 999"), "driver", "cuInit returned 999"),
        (fault("cuInit crash"), "driver", "It ended with status"),
        (fault("cuMemcpyDtoH wrong"), "bandwidth", "came back changed"),
        (lambda host: host.put(rf"{V12}\bin\nvcc.exe", program("release 11.8, V11.8.89")), "toolkit", "of CUDA 11.8"),
        (lambda host: host.put(rf"{V12}\bin\nvcc.exe", "not a program"), "toolkit", "nvcc -V fails"),
        (lambda host: host.put(rf"{V12}\bin\nvcc.exe", "#!/bin/sh\nexec sleep 600"), "toolkit", "not finish in time"),
        (lambda host: host.put(rf"{V12}\bin\cudnn64_9.dll", "not a DLL"), "cudnn", "does not load"),
        (lambda host: build_cudnn(host, 8907), "cudnn", "The DLL is cuDNN 8.9.7"),
        (
            lambda host: host.put(rf"{V12}\extras\demo_suite\deviceQuery.exe", program("Result = FAIL", 1)),
            "toolkit_gpu",
            "FAIL",
        ),
    ],
)
def test_each_fault_fails_its_check(working, damage, kind, words):
    damage(working)
    result = working.run("cuda_verify", checks=[kind], timeout=2 if "in time" in words else 120)
    assert result["failed"] and not result["passed"] and words in result["msg"], result
    assert {row["kind"] for row in result["checks"] if row["status"] == "failed"} == {kind}
