"""The XML of old and new drivers, from samples that run in any clone and are held to the real captures."""

import re
from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu.gpu_settings import SETTINGS, parse_settings

from . import samples
from .hosts import bus
from .test_captures import pick
from .test_process_names import NAMES
from .test_sound_captures import rebuild

FOLLOWS = {
    samples.geforce_390: "gtx1080ti_390.87",
    samples.busy_v100s_460: "8x-v100s_460.73.01",
    samples.a100_mig_535: "a100-80gb-mig4_535.54.03",
    samples.gb200_580: "4x-gb200_580.173.02",
    samples.vgpu_580: "vgpu-grid-a100d-80c_580.105.08",
    samples.sick_gb200_580: "MOCK-2x-gb200-one-lost_580.65.06",
}


def form(text):
    """Without what differs between two machines: numbers and ids."""
    return re.sub(r"[0-9a-fA-F]*[0-9][0-9a-fA-F]*", "0", text.strip())


def values(element, above=""):
    path = f"{above}/{element.tag}"
    return {(path, form(element.text or ""))}.union(*(values(child, path) for child in element))


@pytest.mark.parametrize(("sample", "name"), FOLLOWS.items())
def test_each_tag_and_form_of_value_is_in_the_real_log(captures, sample, name):
    real = ElementTree.parse(captures / f"smi-xml/{name}.xml").getroot()
    assert values(ElementTree.fromstring(sample())) - values(real) == set()


@pytest.mark.parametrize(
    ("sample", "driver", "gpu"),
    [
        (samples.geforce_390, ("390.87", "9.1"), ("GeForce GTX 1080 Ti", "6.1", 11177, 280.0, None)),
        (samples.busy_v100s_460, ("460.73.01", "11.2"), ("Tesla V100S-PCIE-32GB", "7.0", 32510, 250.0, None)),
        (samples.a100_mig_535, ("535.54.03", "12.2"), ("NVIDIA A100-SXM4-80GB", "8.0", 81920, 500.0, "enabled")),
        (samples.gb200_580, ("580.173.02", "13.0"), ("NVIDIA GB200", "10.0", 189471, 1200.0, "disabled")),
    ],
)
def test_a_sound_host_is_read_and_has_no_problem(host, sample, driver, gpu):
    rebuild(host, sample())
    facts = host.facts("all")
    assert pick(facts["driver"], "state", "loaded_version", "max_cuda_version") == ("ready", *driver)
    keys = ("state", "pci_bus_id", "uuid", "name", "compute_capability", "memory_total_mib", "power_limit_w")
    assert [pick(row, *keys, "mig_mode") for row in facts["gpus"]] == [
        ("ready", bus(index), samples.uuid(index), *gpu) for index in range(sample().count("<gpu id="))
    ]
    assert facts["problems"] == []


@pytest.mark.parametrize(
    ("sample", "wanted"),
    [
        (samples.geforce_390, {"serial": None, "ecc_mode": None, "virtualization": "none"}),
        (samples.geforce_390, {"pcie_width": 4, "pcie_max_width": 16, "pcie_generation": 1, "power_draw_w": 19.4}),
        (samples.busy_v100s_460, {"mig_devices": [], "gpu_percent": 97, "memory_used_mib": 30004}),
        (samples.a100_mig_535, {"fabric_state": None, "gpu_percent": None, "memory_used_mib": 25}),
        (samples.gb200_580, {"architecture": "blackwell", "pci_device_id": "2941", "serial": "1659900000042"}),
        (samples.gb200_580, {"persistence_mode": "enabled", "virtualization": "passthrough", "ecc_mode": "enabled"}),
        (samples.gb200_580, {"fabric_state": "completed", "fabric_status": "success", "pcie_max_generation": 5}),
        (samples.gb200_580, {"power_draw_w": 158.25, "temperature_c": 31, "memory_percent": 1}),
        (samples.vgpu_580, {"virtualization": "vgpu", "pci_bus_id": "0000:1a:00.0", "memory_total_mib": None}),
    ],
)
def test_details_with_no_sysfs_to_help(host, sample, wanted):
    host.smi(sample())
    gpu = host.facts("usage")["gpus"][0]
    assert {key: {**gpu, **gpu["usage"]}[key] for key in wanted} == wanted


def test_mig_devices_have_their_own_memory(host):
    host.smi(samples.a100_mig_535())
    devices = host.facts()["gpus"][0]["mig_devices"]
    keys = ("index", "gpu_instance_id", "memory_total_mib", "profile")
    assert [pick(device, *keys) for device in devices] == [(0, 5, 19968, None), (1, 6, 19968, None)]


def test_a_lost_gpu_and_one_with_failed_memory(host):
    host.smi(samples.sick_gb200_580())
    facts = host.facts()
    assert [pick(gpu, "state", "fabric_state") for gpu in facts["gpus"]] == [("ready", None), ("lost", None)]
    assert [problem["code"] for problem in facts["problems"]] == ["gpu_lost", "gpu_memory_failed", "gpu_memory_errors"]


@pytest.mark.parametrize("name", NAMES)
def test_the_name_of_a_job_changes_no_fact(host, name):
    text = samples.busy_v100s_460()
    host.smi(text)
    before = host.facts("all")
    assert (before["count"], text.count("<process_name>")) == (2, 2)
    host.smi(text.replace("<process_name>", "<process_name>" + name))
    assert host.facts("all") == before


@pytest.mark.parametrize(
    ("sample", "edits", "flags"),
    [
        (samples.geforce_390, {}, []),
        (samples.geforce_390, {"<power_limit>280.00": "<power_limit>200.00"}, ["-pl 200"]),
        (samples.busy_v100s_460, {}, ["-am 1"]),
        (samples.a100_mig_535, {}, []),
        (samples.gb200_580, {}, []),
        (
            samples.gb200_580,
            {
                "<requested_power_limit>1200.00": "<requested_power_limit>912.50",
                "<current_power_limit>1200.00": "<current_power_limit>800.00",  # the management controller's
                "<graphics_clock>2062": "<graphics_clock>1410",
                "<compute_mode>Default": "<compute_mode>Exclusive_Process",
            },
            ["-pl 912.5", "-ac 3996,1410", "-c 3"],
        ),
    ],
)
def test_only_what_a_site_has_set_differs_from_the_defaults(sample, edits, flags):
    text = sample()
    for old, new in edits.items():
        text = text.replace(old, new, 1)
    gpu = parse_settings(text)[0]
    changed = {name: value for name, value in gpu.values.items() if gpu.defaults.get(name, value) != value}
    assert [" ".join(SETTINGS[name].arguments(value)) for name, value in changed.items()] == flags
    assert (gpu.bus_id, gpu.others) == (bus(0), ())
