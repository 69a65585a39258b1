"""resolve_stack, against choices worked out by hand from NVIDIA's tables."""

import random
import re

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack

IDS = {"K80": "102d", "P100": "15f8", "V100": "1db5", "T4": "1eb8", "A100": "20b2", "L4": "27b8", "H100": "2330"}
IDS |= {"GH200": "2342", "B200": "2901", "RTX5090": "2b85", "Future": "3500", "Ancient": "0422"}


def host(*gpus, system="ubuntu 24.04", bound=None, architecture="x86_64", platform="linux", secure_boot=False, **facts):
    distribution, release = system.split()
    return {
        "host": {
            "distribution": distribution,
            "release": release,
            "architecture": architecture,
            "platform": platform,
            "secure_boot": secure_boot,
        },
        "gpus": [{"name": name, "pci_device_id": IDS[name], "kernel_driver": bound} for name in gpus],
        **facts,
    }


def running(version, *gpus, flavour="proprietary", source="distro", **facts):
    driver = {"state": "ready", "loaded_version": version, "installed_version": version}
    return host(*gpus, bound="nvidia", driver={**driver, "kernel_modules": flavour, "source": source}, **facts)


def toolkit(version, default=False, method="package"):
    return {"version": version, "path": f"/usr/local/cuda-{version[:4]}", "method": method, "default": default}


def brief(facts, **wishes):
    stack = resolve_stack(facts, **wishes)
    assert stack["conflicts"] == []
    driver = stack["driver"]
    words = [f"{driver['branch']} {driver['kernel_modules']} {driver['source']}"] if driver else []
    return "; ".join(words + [f"{entry['cuda']} {entry['cudnn']}" for entry in stack["toolkits"]])


@pytest.mark.parametrize(
    ("facts", "wishes", "expected"),
    [
        (host("H100"), {}, "580 open nvidia; 13.0 9.29.0.40"),
        (host("V100"), {}, "580 proprietary nvidia; 12.9 9.10.2.21"),
        (host("V100", "H100", system="rocky 9.5"), {}, "580 proprietary nvidia; 12.9 9.10.2.21"),
        (host("GH200", architecture="aarch64"), {}, "580 open nvidia; 13.0 9.29.0.40"),
        (host("H100", system="debian 13"), {}, "620 open nvidia; 13.5 9.29.0.40"),
        (host("V100", system="debian 13"), {}, "550 proprietary distro"),
        (host("V100", system="ubuntu 26.04"), {}, "580 proprietary distro"),
        (host("K80", system="almalinux 8.10"), {}, "470 proprietary nvidia; 11.4 8.9.7.29"),
        (host("H100"), {"cuda": "13.1"}, "595 open nvidia; 13.1 9.29.0.40"),
        (host("H100"), {"cuda": "13.3"}, "620 open nvidia; 13.3 9.29.0.40"),
        (host("H100"), {"cuda": 12}, "580 open nvidia; 12.9 9.29.0.40"),
        (host("H100"), {"driver": 570}, "570 open nvidia; 12.8 9.29.0.40"),
        (host("H100"), {"cuda": "none"}, "580 open nvidia"),
        (host("H100"), {"cuda": "none", "cudnn": "9.3"}, "580 open nvidia; None 9.3.0.75"),
        (host("H100"), {"cudnn": "9.10"}, "580 open nvidia; 12.9 9.10.2.21"),
        (host("H100"), {"driver": "none", "cudnn": "none"}, "13.0 None"),
        (host("H100"), {"cuda": ["12.8", "13.0"]}, "580 open nvidia; 12.8 9.29.0.40; 13.0 None"),
        (
            host("H100"),
            {"cuda": [12.8, 13.0], "cudnn": {12: "none", "13.0": "9.14"}},
            "580 open nvidia; 12.8 None; 13.0 9.14.0.64",
        ),
        (host("H100"), {"cuda": [{"version": "12.8", "cudnn": {"version": "9.8"}}]}, "580 open nvidia; 12.8 9.8.0.87"),
        (host("L4", system="ubuntu 22.04"), {"cuda": "11.7"}, "580 open nvidia; 11.7 9.10.2.21"),
        (host("H100", platform="container"), {}, "13.0 9.29.0.40"),
        (host("H100", platform="container"), {"platform": "linux", "cuda": "none"}, "580 open nvidia"),
        (host("H100", bound="vfio-pci"), {}, ""),
        (host(), {}, ""),
        (host(system="arch 1"), {"driver": 580}, ""),
        (host(), {"cuda": "12.8"}, "12.8 None"),
        (host(), {"assume_gpus": "Tesla V100-SXM2, hopper"}, "580 proprietary nvidia; 12.9 9.10.2.21"),
        (host(), {"assume_gpus": ["RTX 5090"], "driver": "none"}, "13.0 9.29.0.40"),
        (running("570.211.01", "H100"), {}, "570 proprietary distro; 12.8 9.29.0.40"),
        (
            running("580.95.05", "H100", toolkits=[toolkit("12.6.3", True), toolkit("13.0.2")]),
            {},
            "580 proprietary distro; 12.6 9.29.0.40",
        ),
        (
            running("580.95.05", "V100", toolkits=[toolkit("13.0.2", True)]),
            {},
            "580 proprietary distro; 12.9 9.10.2.21",
        ),
        (
            running("570.211.01", "H100"),
            {"cuda": "13.0", "allow_replace": True},
            "580 proprietary distro; 13.0 9.29.0.40",
        ),
    ],
)
def test_choices(facts, wishes, expected):
    assert brief(facts, **wishes) == expected


@pytest.mark.parametrize(
    ("facts", "wishes", "cause", "fix"),
    [
        (host("V100"), {"cuda": 13}, "does not run on the V100", "12.9"),
        (host("V100"), {"driver": 595}, "last branch is 580", "580"),
        (host("V100"), {"kernel_modules": "open"}, "needs the proprietary", "auto"),
        (host("V100"), {"cudnn": "9.11"}, "does not run on the V100", '"9.10"'),
        (host("B200"), {"cuda": "12.6"}, "first toolkit is 12.8", "12.8"),
        (host("B200"), {"kernel_modules": "proprietary"}, "needs the open", "auto"),
        (host("B200", "V100"), {}, "together", "vfio-pci"),
        (host("Ancient"), {}, "older than any", "gpufleet_catalog"),
        (host("H100"), {"driver": 620, "kernel_modules": "proprietary"}, "has no proprietary", "auto"),
        (host("H100"), {"driver": 570, "cuda": "13.0"}, "cannot run CUDA 13.0", "580"),
        (host("H100"), {"driver": 581}, "no driver branch 581", "580, 595, 620"),
        (host("H100"), {"cuda": "12.7"}, "no CUDA 12.7", "12.6"),
        (host("H100"), {"cuda": "12.4"}, "ubuntu 24.04 has no CUDA 12.4", "12.5"),
        (host("H100"), {"cuda": "13.0", "cudnn": "9.10"}, "no build for CUDA 13", '"9.29"'),
        (host("H100"), {"cuda": ["12.8", "13.0"], "cudnn": 9}, "one cuDNN 9", "none"),
        (host("H100"), {"cuda": ["12.8.0", "12.8.1"]}, "twice", "one entry"),
        (host("H100"), {"cuda": ["12.8"] * 17}, "17 entries", "at most 16"),
        (host("H100"), {"cuda": [["12.8"]]}, "a list or a mapping", "one value"),
        (host("H100"), {"cuda": {"version": "12.8", "prefix": "/opt"}}, "prefix", "version, method"),
        (host("H100"), {"cuda": "latest"}, "no version", "auto"),
        (host("H100"), {"cuda": "12.8; rm -rf /"}, "no version", "12.4"),
        (host("H100"), {"cudnn": 9.10}, "YAML", '"9.1" or "9.10"'),
        (host("H100"), {"cudnn": 9.20}, "YAML", '"9.2" or "9.20"'),
        (host("H100"), {"driver": 595.80}, "YAML", '"595.80"'),
        (host("H100"), {"framework": "torch==2.8"}, "gpufleet_framework", "cuda_toolkit_version"),
        (
            host("H100"),
            {"catalog": {"toolkits": [{"version": 13.6, "driver": "625"}]}},
            "version cannot be 13.6",
            "Quote",
        ),
        (host("H100", system="rocky 9.5"), {"source": "distro"}, "source distro", "nvidia"),
        (host("H100", system="debian 13"), {"driver": 580}, "no driver 580", "590"),
        (host("H100", system="ubuntu 20.04"), {}, "ubuntu 20.04 is not supported", "22.04"),
        (host("H100", architecture="ppc64le"), {}, "ppc64le", "x86_64"),
        (host(), {"assume_gpus": "H1000"}, "H1000", "hopper"),
        (running("570.211.01", "H100"), {"driver": 580}, "570.211.01", "allow_replace"),
        (running("570.211.01", "H100"), {"cuda": "13.0"}, "cannot run CUDA 13.0", "allow_replace"),
        (running("570.211.01", "H100"), {"cuda": "13.0", "driver": "none"}, "cannot run CUDA 13.0", "12.8"),
        (
            running("570.211.01", "H100", source="runfile"),
            {"driver": 580, "allow_replace": True},
            "packages",
            "uninstaller",
        ),
        (
            running("570.211.01", "H100", secure_boot=True),
            {"driver": 580, "allow_replace": True},
            "Secure Boot",
            "Keep",
        ),
    ],
)
def test_conflicts_name_the_cause_and_the_fix(facts, wishes, cause, fix):
    stack = resolve_stack(facts, **wishes)
    said_cause, _, said_fix = stack["conflicts"][0].partition(" Fix: ")
    assert cause in said_cause and fix in said_fix
    assert (stack["driver"], stack["toolkits"]) == (None, [])


@pytest.mark.parametrize(
    ("facts", "wishes", "warning"),
    [
        (host("H100"), {"driver": 580, "cuda": "13.2"}, "minor-version compatibility"),
        (host("H100"), {"driver": 630}, "Driver 630 is newer than the catalog"),
        (host("H100"), {"cuda": "14.0"}, "CUDA 14.0 is newer than the catalog"),
        (host("H100"), {"cudnn": "9.31"}, "cuDNN 9.31 is newer than the catalog"),
        (host("Future"), {}, "Future is newer than the catalog"),
        (host("K80"), {}, "does not list driver 470"),
        (host("H100", nvswitch=True), {}, "Fabric Manager"),
    ],
)
def test_warnings(facts, wishes, warning):
    stack = resolve_stack(facts, **wishes)
    assert not stack["conflicts"] and any(warning in text for text in stack["warnings"])


def test_a_plain_plan_has_reasons_and_no_warning():
    stack = resolve_stack(host("H100"))
    assert len(stack["reasons"]) == 4 and stack["warnings"] == []


@pytest.mark.parametrize(
    ("option", "clean", "spellings"),
    [
        ("driver", "570", [570, 570.0, "R570", " r570 ", "v570", "570.x", "nvidia-driver-570", "'570'"]),
        (
            "cuda",
            "12.8",
            [
                12.8,
                "v12.8",
                "12-8",
                "cu128",
                "CU128",
                " CUDA 12.8 ",
                "cuda-toolkit-12-8",
                "12.8.*",
                "\uff11\uff12.\uff18",
            ],
        ),
        ("cuda", ["12.8", "12.6"], ["12.8,12.6", "[12.8, 12.6]", "['12.8', '12.6']", (12.8, "cu126")]),
        ("cuda", "none", ["None", "NONE", None, False, "no", []]),
        ("cuda", "auto", ["Auto", "", " auto\r"]),
        ("cudnn", "9.14", [9.14, "v9.14", "cuDNN 9.14", "9.14.0", "9.14.0.64"]),
        ("kernel_modules", "proprietary", [" Proprietary"]),
    ],
)
def test_versions_as_people_type_them(option, clean, spellings):
    for spelling in spellings:
        assert brief(host("H100"), **{option: spelling}) == brief(host("H100"), **{option: clean}), spelling


def test_the_catalog_can_be_extended():
    catalog = {
        "gpus": [
            {
                "architecture": "next",
                "capability": "12.1",
                "first_cuda": "13.6",
                "first_branch": 630,
                "device_ids": "3500-35ff",
            }
        ],
        "drivers": [{"branch": 630, "supported": True, "long_term": True}],
        "toolkits": [{"version": "13.6", "driver": "630"}],
        "cudnn": [{"version": "9.31.0.1", "cuda_majors": [13], "min_capability": "7.5", "max_capability": "12.1"}],
    }
    assert brief(host("Future"), catalog=catalog) == "630 open nvidia; 13.6 9.31.0.1"
    assert resolve_stack(host("Future"), catalog=catalog)["warnings"] == []


def test_misuse_of_the_filter_is_an_error():
    with pytest.raises(AnsibleFilterError, match="nvidia_gpu_facts"):
        resolve_stack({})
    with pytest.raises(AnsibleFilterError, match="'toolkit'"):
        resolve_stack(host("H100"), toolkit="12.8")


# Written apart from the catalog: branches, toolkits, the only flavour, and the last cuDNN.
LIMITS = {
    "K80": ((0, 470), ((0,), (11, 8)), "proprietary", (8, 9)),
    "P100": ((0, 580), ((8, 0), (12, 9)), "proprietary", (9, 10)),
    "V100": ((0, 580), ((9, 0), (12, 9)), "proprietary", (9, 10)),
    "T4": ((410, 999), ((10, 0), (99,)), None, (99,)),
    "A100": ((450, 999), ((11, 0), (99,)), None, (99,)),
    "H100": ((520, 999), ((11, 8), (99,)), None, (99,)),
    "GH200": ((535, 999), ((11, 8), (99,)), "open", (99,)),
    "B200": ((570, 999), ((12, 8), (99,)), "open", (99,)),
}


def test_every_answer_fits_every_gpu():
    def pair(version):
        return tuple(map(int, version.split(".")[:2]))

    chance, answered = random.Random(2), 0
    for _ in range(3000):
        gpus = chance.sample(sorted(LIMITS), chance.choice([1, 1, 2]))
        system = chance.choice(
            ["ubuntu 22.04", "ubuntu 24.04", "ubuntu 26.04", "debian 12", "debian 13", "rhel 8", "rocky 9", "rocky 10"]
        )
        options = {
            "driver": [470, 535, 570, "580.95.05", 595, 620, 700, "none"],
            "cuda": ["10.2", 11, "11.8", 12, "12.4.1", "12.9", "13.0", "13.5", 14, ["12.9", "11.8"], "none"],
            "cudnn": [7, 8, 9, "9.3", "9.10", "9.14", 10, "none"],
            "kernel_modules": ["open", "proprietary"],
            "source": ["nvidia", "distro"],
        }
        wishes = {name: chance.choice(values) for name, values in options.items() if chance.random() < 0.3}
        stack, case = resolve_stack(host(*gpus, system=system), **wishes), (gpus, system, wishes)
        if stack["conflicts"]:
            assert (
                re.fullmatch(r"[^\n]+\. Fix: [A-Z].+\.", stack["conflicts"][0]) and "None" not in stack["conflicts"][0]
            ), case
            continue
        answered += 1
        for branches, toolkits, flavour, last_cudnn in map(LIMITS.get, gpus):
            driver = stack["driver"]
            branch = int(driver["branch"]) if driver else 999
            if driver:
                assert branches[0] <= branch <= branches[1] and flavour in (None, driver["kernel_modules"]), case
                assert branch >= 515 if driver["kernel_modules"] == "open" else branch <= 610, case
            for entry in stack["toolkits"]:
                if entry["cuda"]:
                    assert toolkits[0] <= pair(entry["cuda"]) <= toolkits[1], case
                    assert branch >= {10: 410, 11: 450, 12: 525}.get(pair(entry["cuda"])[0], 580), case
                if entry["cudnn"]:
                    assert pair(entry["cudnn"]) <= last_cudnn, case
                if entry["cuda"] and entry["cudnn"] and pair(entry["cuda"]) >= (13, 0):
                    assert pair(entry["cudnn"]) >= (9, 12), case
    assert answered > 1000
