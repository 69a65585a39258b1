"""Output of real hosts, with no sysfs or /proc to help unless a test adds it."""

import json
import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu import smi_text

from .conftest import CAPTURES
from .hosts import bus, gpu_xml, log_xml

LOGS = sorted(path.name for path in CAPTURES.glob("smi-xml/*.xml")) or ["none"]
CAPABILITIES = {
    "k520": "3.0",
    "p100": "6.0",
    "gtx10|quadro-p": "6.1",
    "v100": "7.0",
    "t4_|2080|1660": "7.5",
    "a100": "8.0",
    "a10g|a5000|rtx30": "8.6",
    "l40s|rtx40": "8.9",
    "h100": "9.0",
    "b200": "10.0",
    "rtx50": "12.0",
}


def pick(record, *keys):
    return tuple(record[key] for key in keys)


@pytest.mark.parametrize("name", LOGS)
def test_log(host, captures, name):
    expected = json.loads((captures / "expected.json").read_text())[f"smi-xml/{name}"]
    host.smi((captures / "smi-xml" / name).read_bytes())
    facts = host.facts()
    assert pick(facts["driver"], "state", "loaded_version") == ("ready", expected["driver_version"])
    assert expected["cuda_version"] in (None, facts["driver"]["max_cuda_version"])
    assert facts["count"] == len(expected["gpus"])
    capability = next((value for words, value in CAPABILITIES.items() if re.search(words, name)), None)
    for gpu, wanted in zip(facts["gpus"], expected["gpus"]):
        assert pick(gpu, "name", "uuid", "memory_total_mib") == pick(wanted, "name", "uuid", "memory_total_mib")
        assert gpu["pci_bus_id"] == wanted["pci_bus_id"][-12:].lower()
        assert gpu["mig_mode"] == (wanted["mig_mode"] and wanted["mig_mode"].lower())
        assert len(gpu["mig_devices"]) == wanted["mig_device_count"]
        assert gpu["compute_capability"] == capability
    sick = {"MOCK-2x-gb200-one-lost_580.65.06.xml": ["gpu_lost", "gpu_memory_failed", "gpu_memory_errors"]}
    assert [problem["code"] for problem in facts["problems"]] == sick.get(name, [])


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        (
            "4x-gb200_580.173.02",
            {
                "architecture": "blackwell",
                "pci_device_id": "2941",
                "persistence_mode": "enabled",
                "virtualization": "passthrough",
                "ecc_mode": "enabled",
                "power_limit_w": 1200.0,
                "pcie_max_generation": 5,
                "pcie_width": 16,
                "fabric_state": "completed",
                "fabric_status": "success",
                "usage": {
                    "gpu_percent": 0,
                    "memory_percent": 0,
                    "memory_used_mib": 0,
                    "temperature_c": 27,
                    "power_draw_w": 165.93,
                    "pcie_generation": 5,
                },
            },
        ),
        ("t4_515.105.01", {"power_limit_w": 70.0, "pcie_width": 8, "pcie_max_width": 16, "fabric_state": None}),
        ("rtx4090_535.86.05", {"architecture": "ada", "virtualization": "none"}),
        ("vgpu-grid-a100d-80c_580.105.08", {"virtualization": "vgpu", "ecc_mode": None}),
    ],
)
def test_details(host, captures, name, wanted):
    host.smi((captures / f"smi-xml/{name}.xml").read_bytes())
    gpu = host.facts("usage")["gpus"][0]
    assert {key: gpu[key] for key in wanted} == wanted


def test_mig_devices_have_their_own_memory(host, captures):
    host.smi((captures / "smi-xml/a100-80gb-mig4_535.54.03.xml").read_bytes())
    device = host.facts()["gpus"][0]["mig_devices"][1]
    assert pick(device, "index", "gpu_instance_id", "memory_total_mib", "profile") == (1, 4, 19968, None)


def test_mig_names(captures):
    def profiles(name):
        [devices] = smi_text.mig_names((captures / "smi-list" / name).read_text()).values()
        return [profile for profile, _ in devices.values()]

    assert profiles("h100-mig-mixed.txt") == ["3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb"]
    assert profiles("h200-mig-compute-instances_590.48.01.txt")[:3] == ["1c.3g.71gb", "2c.3g.71gb", "2g.35gb"]
    assert profiles("k80.txt") == profiles("gh200.txt") == profiles("gb10_580.173.02.txt") == []


@pytest.mark.parametrize(
    ("name", "wanted"), [("h200_", ["9.0"]), ("l40s", ["8.9"]), ("rtx2080", ["7.5"]), ("p100", [])]
)
def test_csv(captures, name, wanted):
    [file] = captures.glob(f"smi-query-csv/{name}*")
    assert list(smi_text.compute_capabilities(file.read_text()).values()) == wanted


@pytest.mark.parametrize("status", [0, 255])
@pytest.mark.parametrize(
    ("name", "state", "code", "lost"),
    [
        ("driver-not-loaded", "not_loaded", "driver_not_loaded", []),
        ("driver-not-loaded-wsl2", "not_loaded", "driver_not_loaded", []),
        ("mismatch-exit-18", "mismatch", "driver_mismatch", []),
        ("mismatch-one-line", "mismatch", "driver_mismatch", []),
        ("mismatch-with-library-version", "mismatch", "driver_mismatch", []),
        ("no-devices", "unresponsive", "driver_unresponsive", []),
        ("inforom-corrupted-after-table", "unresponsive", "gpu_inforom_corrupt", []),
        ("gpu-lost", "unresponsive", "gpu_lost", ["0000:02:00.0"]),
        ("handle-not-found_515.43.04", "unresponsive", "gpu_lost", ["0000:01:00.0"]),
        ("handle-unknown-error-indexed_615.78.08", "unresponsive", "gpu_lost", ["0000:4b:00.0"]),
        ("handle-unknown-error-no-space", "unresponsive", "gpu_lost", ["0000:07:00.0"]),
        ("handle-unknown-error-space", "unresponsive", "gpu_lost", ["0000:09:00.0"]),
    ],
)
def test_failure(host, captures, name, state, code, lost, status):
    host.smi((captures / f"smi-failure/{name}.txt").read_bytes(), status)
    facts = host.facts()
    assert facts["driver"]["state"] == state
    assert code in [problem["code"] for problem in facts["problems"]]
    assert [gpu["pci_bus_id"] for gpu in facts["gpus"] if gpu["state"] == "lost"] == lost


def test_proc_version(host, captures):
    for file in captures.glob("proc-version/*"):
        host.write("/proc/driver/nvidia/version", file.read_bytes())
        kind, version = file.stem.split("_")
        assert pick(host.facts()["driver"], "loaded_version", "kernel_modules") == (version, kind.split("-")[0])


def test_proc_information(host, captures):
    for index, file in enumerate(sorted(captures.glob("proc-gpu-information/*"))):
        host.write(f"/proc/driver/nvidia/gpus/{index}/information", file.read_bytes())
    gpus = host.facts("min")["gpus"]
    assert [pick(gpu, "pci_bus_id", "name", "vbios_version", "minor_number") for gpu in gpus] == [
        ("0000:01:00.0", "NVIDIA GeForce RTX 3090", "94.02.26.40.81", 0),
        ("0000:70:00.0", "NVIDIA L4", "95.04.65.00.13", 0),
    ]
    assert all(re.fullmatch("GPU-[0-9a-f-]{36}", gpu["uuid"]) for gpu in gpus)


def test_version_files(host, captures):
    wanted = {}
    for file in captures.glob("cuda-version/*"):
        version = re.match(r"[0-9.]*[0-9]", file.name).group()
        host.write(f"/opt/cuda{len(wanted)}/version{file.suffix}", file.read_bytes())
        host.write(f"/opt/cuda{len(wanted)}/bin/nvcc")
        wanted[f"/opt/cuda{len(wanted)}"] = version
    assert {toolkit["path"]: toolkit["version"] for toolkit in host.facts()["toolkits"]} == wanted


def test_bus_of_an_hgx_board(host, captures):
    listing = (captures / "lspci/hgx-8x-a100-6-nvswitch_nn.txt").read_text()
    for slot, device_class, vendor, device in re.findall(
        r"^(\S+) .*?\[(\w{4})\]: .*\[(\w{4}):(\w{4})\]", listing, re.M
    ):
        host.pci(f"0000:{slot}"[-12:], device, vendor, device_class + "00")
    facts = host.facts()
    assert pick(facts, "count", "nvswitch", "other_gpus") == (8, True, [])
    assert {pick(gpu, "name", "architecture") for gpu in facts["gpus"]} == {("NVIDIA A100", "ampere")}


def test_lost_line_before_good_output(host, captures):
    host.working()
    host.smi((captures / "smi-failure/handle-unknown-error-space.txt").read_text() + log_xml(gpu_xml()), 255)
    facts = host.facts()
    assert [pick(gpu, "pci_bus_id", "state") for gpu in facts["gpus"]] == [("0000:09:00.0", "lost"), (bus(0), "ready")]
    assert facts["driver"]["state"] == "ready"
