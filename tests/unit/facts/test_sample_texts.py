"""Lists, CSV, complaints and files in the forms of real hosts, with invented ids. They run in any clone."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu import smi_text
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.survey import survey_host

from tests.gpu.facts import FIELDS, compare, parse_csv
from tests.gpu.steps import Failed

from .hosts import LIB, bus, gpu_xml, log_xml
from .samples import gb200_580, uuid
from .test_captures import pick
from .test_sample_logs import form
from .test_sound_captures import rebuild

# Follows `nvidia-smi -L` of an H200 with split compute instances, and of a K80.
LIST = f"""GPU 0: NVIDIA H200 (UUID: {uuid(0)})
  MIG 1c.3g.71gb  Device  0: (UUID: MIG-7e570000-1111-2222-3333-444455556660)
  MIG 2g.35gb     Device  1: (UUID: MIG-7e570000-1111-2222-3333-444455556661)
GPU 1: Tesla K80 (UUID: {uuid(1)})
"""
# Follows `--query-gpu --format=csv` on 580 to 610: units in the header and in the cells, and [N/A] as on a GB10.
CSV = f"""driver_version, name, serial, uuid, pci.bus_id, pci.device_id, pcie.link.gen.max, pcie.link.width.max, \
persistence_mode, vbios_version, memory.total [MiB], compute_cap, ecc.mode.current, enforced.power.limit [W], \
mig.mode.current
580.173.02, NVIDIA GB200, 1659900000042, {uuid(0)}, 00000000:1A:00.0, 0x294110DE, 5, 16, \
Enabled, 97.00.B9.00.69, 189471 MiB, 10.0, Enabled, 1200.00 W, Disabled
580.173.02, NVIDIA GB10, [N/A], {uuid(1)}, 0000000F:01:00.0, 0x2E1210DE, 5, 16, \
Disabled, 9A.0B.2D.00.00, [N/A], 12.1, [N/A], [N/A], [N/A]
"""
# Follows what nvidia-smi says in place of an answer. Drivers spell the lost GPU in four ways.
HANDLE = "Unable to determine the device handle for"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"
NOT_LOADED = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
LOST = ("unresponsive", "gpu_lost", ["0000:c3:00.0"])
COMPLAINTS = {
    NOT_LOADED: ("not_loaded", "driver_not_loaded", []),
    "Failed to properly shut down NVML: Driver Not Loaded": ("not_loaded", "driver_not_loaded", []),
    MISMATCH: ("mismatch", "driver_mismatch", []),
    f"{MISMATCH}\nNVML library version: 570.133": ("mismatch", "driver_mismatch", []),
    "No devices were found": ("unresponsive", "driver_unresponsive", []),
    "WARNING: infoROM is corrupted at gpu 0000:C3:00.0": ("unresponsive", "gpu_inforom_corrupt", []),
    f"{HANDLE} GPU 0000:C3:00.0: GPU is lost.": LOST,
    f"{HANDLE} gpu 0000:C3:00.0: Not Found": LOST,
    f"{HANDLE} GPU0000:C3:00.0: Unknown Error": LOST,
    f"{HANDLE} GPU5: 0000:C3:00.0: Unknown Error": LOST,
}
# Follows /proc/driver/nvidia/version, less the builder and the date.
GCC = "GCC version:  gcc version 12.3.0"
MODULES = {
    "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.183.01": ("535.183.01", "proprietary"),
    "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  595.84  Release Build": ("595.84", "open"),
    "NVRM version:  NVIDIA UNIX Open Kernel Module for x86_64  515.76  Release Build": ("515.76", "open"),
}
# Follows /proc/driver/nvidia/gpus/*/information of an L4: spaces and tabs mixed, and colons in a value.
INFORMATION = (
    f"Model: \t\t NVIDIA L4\nIRQ:   \t\t 90\nGPU UUID: \t {uuid(0)}\nVideo BIOS: \t 95.04.3c.00.01\n"
    "Bus Location: \t 0000:c3:00.0\nDevice Minor: \t 2\nGPU Excluded:\t No\n"
)
# Follows the version files of a patched CUDA 10 and of CUDA 11, whose parts have versions of their own.
VERSION_TXT = "CUDA Version 10.1.105\nCUDA Patch Version 10.1.105.2\n"
VERSION_JSON = """{
   "cuda" : {
      "name" : "CUDA SDK",
      "version" : "11.7.1"
   },
   "cuda_nvcc" : {
      "version" : "11.7.99"
   }
}"""


@pytest.mark.parametrize(
    ("folder", "texts"),
    [
        ("smi-list", [LIST]),
        ("smi-failure", COMPLAINTS),
        ("proc-version", [*MODULES, GCC]),
        ("proc-gpu-information", [INFORMATION]),
        ("cuda-version", [VERSION_TXT, VERSION_JSON]),
    ],
)
def test_each_line_starts_like_a_real_one(captures, folder, texts):
    real = [form(line) for path in (captures / folder).iterdir() for line in path.read_text().splitlines()]
    for line in "\n".join(text.strip() for text in texts).splitlines():
        assert any(other.startswith(form(line)) for other in real), line


def test_the_columns_are_real_ones_in_their_order(captures):
    real = (captures / "smi-query-csv/l40s_595.80_all-fields.csv").read_text().splitlines()[0].split(", ")
    ours = CSV.splitlines()[0].split(", ")
    assert [name for name in real if name in ours] == ours


def test_mig_names():
    first, second = (f"MIG-7e570000-1111-2222-3333-44445555666{index}" for index in range(2))
    assert smi_text.mig_names(LIST) == {uuid(0): {0: ("1c.3g.71gb", first), 1: ("2g.35gb", second)}, uuid(1): {}}


def test_compute_capabilities():
    assert smi_text.compute_capabilities(CSV) == {"0000:1a:00.0": "10.0", "000f:01:00.0": "12.1"}
    assert smi_text.compute_capabilities(f"name, uuid, fan.speed [%]\nTesla P100-PCIE-16GB, {uuid(0)}, [N/A]\n") == {}


def test_the_csv_as_the_second_witness_on_real_hardware(host):
    row, unified_memory = parse_csv(CSV)
    assert set(row) == {*FIELDS, "driver_version"}
    lacking = {"serial", "memory.total", "ecc.mode.current", "enforced.power.limit", "mig.mode.current"}
    assert set(row) - set(unified_memory) == lacking
    host.smi(gb200_580())
    [gpu] = survey_host(host.machine(), ["devices"]).gpus
    assert compare([row], [gpu], "580.173.02") == 15
    for wrong in ({"memory_total_mib": 189470}, {"compute_capability": "10.3"}, {"ecc_mode": None}, {"serial": "77"}):
        with pytest.raises(Failed, match=next(iter(wrong))):
            compare([row], [replace(gpu, **wrong)], "580.173.02")
    with pytest.raises(Failed, match="lists 2 GPUs"):
        compare([row, unified_memory], [gpu], "580.173.02")


@pytest.mark.parametrize("status", [0, 255])
@pytest.mark.parametrize("text", COMPLAINTS)
def test_complaint(host, text, status):
    state, code, lost = COMPLAINTS[text]
    host.smi(text + "\n", status)
    facts = host.facts()
    assert facts["driver"]["state"] == state
    assert code in [problem["code"] for problem in facts["problems"]]
    assert [gpu["pci_bus_id"] for gpu in facts["gpus"] if gpu["state"] == "lost"] == lost


def test_lost_line_before_good_output(host):
    host.working().smi(f"{HANDLE} GPU5: 0000:C3:00.0: Unknown Error\n{log_xml(gpu_xml())}", 255)
    facts = host.facts()
    assert [pick(gpu, "pci_bus_id", "state") for gpu in facts["gpus"]] == [(bus(0), "ready"), ("0000:c3:00.0", "lost")]
    assert facts["driver"]["state"] == "ready"


@pytest.mark.parametrize("line", MODULES)
def test_proc_version(host, line):
    host.write("/proc/driver/nvidia/version", f"{line}  Mo 5. Sep 08:15:00 CEST 2022\n{GCC} (GCC) \n")
    assert pick(host.facts()["driver"], "loaded_version", "kernel_modules") == MODULES[line]


def test_proc_information(host):
    host.write("/proc/driver/nvidia/gpus/0000:c3:00.0/information", INFORMATION)
    [gpu] = host.facts("min")["gpus"]
    keys = ("pci_bus_id", "name", "uuid", "vbios_version", "minor_number")
    assert pick(gpu, *keys) == ("0000:c3:00.0", "NVIDIA L4", uuid(0), "95.04.3C.00.01", 2)


def test_version_files(host):
    for home, name, text in (("/opt/cuda0", "version.txt", VERSION_TXT), ("/opt/cuda1", "version.json", VERSION_JSON)):
        host.write(f"{home}/{name}", text)
        host.write(f"{home}/bin/nvcc")
    found = {toolkit["path"]: toolkit["version"] for toolkit in host.facts()["toolkits"]}
    assert found == {"/opt/cuda0": "10.1.105", "/opt/cuda1": "11.7.1"}


def test_bus_of_an_hgx_board(host):
    """Follows lspci of a cloud HGX A100: a domain for each device, and NVSwitches that are bridges."""
    devices = [("20b2", "10de", "030200")] * 8 + [("1af1", "10de", "068000")] * 6 + [("1016", "15b3", "020000")]
    for domain, ids in enumerate(devices, 1):
        host.pci(f"{domain:04x}:00:00.0", *ids)
    facts = host.facts()
    assert pick(facts, "count", "nvswitch", "other_gpus") == (8, True, [])
    assert {pick(gpu, "name", "architecture") for gpu in facts["gpus"]} == {("NVIDIA A100", "ampere")}


def test_a_host_with_a_toolkit_and_an_unused_older_compat_library_has_no_problem(host):
    """Follows the packages of a sound machine with CUDA 13.0 and cuDNN 9."""
    rebuild(host, gb200_580())
    host.package("cuda-compat-13-0", "580.95.05-0ubuntu1")
    host.package("cuda-nvcc-13-0", "13.0.88-1")
    host.package("libcudnn9-cuda-13", "9.14.0.64-1")
    host.package("libnccl2", "2.28.3-1+cuda13.0")
    host.library(f"{host.toolkit('13.0.2', default=True)}/compat", "libcuda", "580.95.05", 1)
    host.library(LIB, "libcudnn", "9.14.0", 9)
    facts = host.facts("all")
    assert [row["version"] for row in (*facts["toolkits"], *facts["cudnn"])] == ["13.0.2", "9.14.0"]
    assert facts["problems"] == []
