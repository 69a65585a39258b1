"""resolve_stack, against choices worked out by hand from NVIDIA's tables."""

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack

from .hosts import brief, host, running, toolkit


@pytest.mark.parametrize(
    ("facts", "options", "expected"),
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
        (host("H100"), {"cuda": ["12.8", "13.0"]}, "580 open nvidia; 12.8 9.29.0.40; 13.0 9.29"),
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
        (host(), {"assume_gpus": "H100 V100"}, "580 proprietary nvidia; 12.9 9.10.2.21"),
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
def test_choices(facts, options, expected):
    assert brief(facts, **options) == expected


@pytest.mark.parametrize(
    ("facts", "options", "cause", "fix"),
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
        (host("H100"), {"driver": 5800}, "no driver branch 5800", "auto"),
        (host("H100"), {"cuda": 580}, "no CUDA 580", "13.5"),
        (host("H100"), {"cudnn": 90}, "no cuDNN 90", "9.29"),
        (host("H100"), {"compat": "maybe"}, "compat cannot be", "true or false"),
        (
            running("550.163.01", "H100", platform="wsl2"),
            {"cuda": "13.0", "allow_replace": True},
            "cannot run",
            "cuda_toolkit",
        ),
        (host("H100"), {"driver": 581}, "no driver branch 581", "nvidia_driver_version: 580"),
        (host("H100"), {"cuda": "12.7"}, "no CUDA 12.7", "12.6"),
        (host("H100"), {"cuda": "13.0", "cudnn": "9.10"}, "no build for CUDA 13", '"9.12"'),
        (host("H100"), {"cuda": ["12.8.0", "12.8.1"]}, "twice", "one entry"),
        (host("H100"), {"cuda": ["12.8"] * 17}, "17 entries", "at most 16"),
        (host("H100"), {"cuda": [["12.8"]]}, "a list or a mapping", "one value"),
        (host("H100"), {"cuda": "latest"}, "not a version", "auto"),
        (host("H100"), {"cuda": "12.8; rm -rf /"}, "not a version", "12.4"),
        (host("H100"), {"cudnn": 9.10}, "YAML", '"9.1" or "9.10"'),
        (host("H100"), {"cudnn": 9.20}, "YAML", '"9.2" or "9.20"'),
        (host("H100"), {"driver": 595.80}, "YAML", '"595.80"'),
        (
            host("H100"),
            {"catalog": {"toolkits": [{"version": 13.6, "driver": "625"}]}},
            "version cannot be 13.6",
            "Quote",
        ),
        (host("H100", system="rocky 9.5"), {"source": "distro"}, "source distro", "nvidia"),
        (host("H100", system="debian 13"), {"driver": 580}, "only 550, 590", "auto"),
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
            running("570.211.01", "H100", source="nvidia", secure_boot=True),
            {"driver": 580, "allow_replace": True},
            "Secure Boot",
            "auto",
        ),
    ],
)
def test_conflicts_name_the_cause_and_the_fix(facts, options, cause, fix):
    stack = resolve_stack(facts, **options)
    said_cause, _, said_fix = stack["conflicts"][0].partition(" Fix: ")
    assert cause in said_cause and fix in said_fix
    assert (stack["driver"], stack["toolkits"]) == (None, [])


@pytest.mark.parametrize(
    ("facts", "options", "warning"),
    [
        (host("H100"), {"driver": 580, "cuda": "13.2"}, "minor-version compatibility"),
        (host("H100"), {"driver": 630}, "Driver 630 is newer than the catalog"),
        (host("H100"), {"cuda": "14.0"}, "CUDA 14.0 is newer than the catalog"),
        (host("H100"), {"cudnn": "9.31"}, "cuDNN 9.31 is newer than the catalog"),
        (host("Future"), {}, "Future is newer than the catalog"),
        (host("H100"), {"driver": 580, "cuda": "13.2"}, "cuda_toolkit_compat: true"),
        (running("535.261.03", "A100"), {"cuda": "13.0", "compat": True}, "/usr/local/cuda-13.0/compat"),
        (host("L4", system="rocky 9"), {"cuda": "11.7"}, "predates the L4"),
        (host("K80"), {}, "does not list driver 470"),
    ],
)
def test_warnings(facts, options, warning):
    stack = resolve_stack(facts, **options)
    assert not stack["conflicts"] and any(warning in text for text in stack["warnings"])


def test_no_warning_where_there_is_nothing_to_do_about_it():
    assert resolve_stack(running("580.95.05", "H100", nvswitch=True))["warnings"] == []
    assert "compat:" not in str(resolve_stack(host("K80", system="rocky 8"), cuda="11.8")["warnings"])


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
                128,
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


@pytest.mark.parametrize(
    ("facts", "offered"),
    [
        (running("570.211.01", "H100"), True),
        (running("570.211.01", "RTX5090", flavour="open"), False),
        (running("575.57.08", "H100"), True),
        (running("560.35.03", "H100"), False),
        (running("470.256.02", "A100"), False),
    ],
)
def test_cuda_compat_is_offered_only_where_nvidia_allows_it(facts, offered):
    assert ({"compat": True} in resolve_stack(facts, cuda="13.0")["alternatives"]) == offered
    assert (not resolve_stack(facts, cuda="13.0", compat=True)["conflicts"]) == offered


def test_an_alternative_resolves_every_clash_at_once():
    stack = resolve_stack(host("V100"), cuda="13.0", driver=595, kernel_modules="open")
    assert stack["alternatives"] == [{"cuda": "12.9", "kernel_modules": "auto", "driver": "580"}]


def test_a_loaded_driver_does_not_vouch_for_another_on_disk():
    facts = running("580.95.05", "V100")
    facts["driver"].update(state="mismatch", installed_version="620.70.06")
    assert "Driver 620 does not drive the V100" in resolve_stack(facts)["conflicts"][0]
