"""From a pip requirement to a stack."""

from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack

from .hosts import brief, host, running, toolkit

ROOT = Path(__file__).resolve().parents[3]
OLD_CUDNN = {"version": "8.0.5", "path": "/usr/lib64", "cuda_major": 11, "method": "package"}


def test_pytorch_2_8_on_an_h100():
    stack = resolve_stack(host("H100"), framework="torch==2.8")
    assert (stack["driver"]["branch"], stack["toolkits"]) == ("580", [{"cuda": "12.8", "cudnn": "9.10.2.21"}])
    assert stack["container_image"] == "nvidia/cuda:12.8.1-cudnn-runtime-ubuntu24.04"
    assert stack["pip_index"] == "https://download.pytorch.org/whl/cu128"
    assert stack["warnings"] == [] and any("cuda_toolkit_version: none" in reason for reason in stack["reasons"])


@pytest.mark.parametrize(
    ("facts", "framework", "options", "release", "expected"),
    [
        (host("H100"), "torch", {}, "2.16", "595 open nvidia; 13.2 9.28.1.4"),
        (host("V100"), "torch", {}, "2.14", "580 proprietary nvidia; 12.6 9.10.2.21"),
        (host("V100"), "torch==2.8", {}, "2.8", "580 proprietary nvidia; 12.8 9.10.2.21"),
        (host("P100"), "torch==2.8", {}, "2.8", "580 proprietary nvidia; 12.6 9.10.2.21"),
        (host("V100", "H100"), "torch==2.11", {}, "2.11", "580 proprietary nvidia; 12.6 9.10.2.21"),
        (host("RTX5090"), "torch==2.7", {}, "2.7", "580 open nvidia; 12.8 9.7.1.26"),
        (host("L4"), "torch>=2.4,<2.8", {}, "2.7", "580 open nvidia; 12.6 9.5.1.17"),
        (host("K80", system="rocky 8"), "torch", {}, "2.3", "470 proprietary nvidia; 11.8 8.7.0.84"),
        (host("H100", system="rocky 9"), "torch==2.0", {}, "2.0", "580 open nvidia; 11.8 8.7.0.84"),
        (host("H100"), "torch==2.8.0+cu126", {}, "2.8", "580 open nvidia; 12.6 9.10.2.21"),
        (host("H100"), "torch==2.9", {"cuda": "13.0"}, "2.9", "580 open nvidia; 13.0 9.13.0.50"),
        (host("H100"), "torch", {"cuda": "12.8"}, "2.11", "580 open nvidia; 12.8 9.17.1.4"),
        (host("H100"), "torch", {"cuda": "none"}, "2.16", "595 open nvidia"),
        (host("H100"), "torch==2.8", {"cudnn": "9.14"}, "2.8", "580 open nvidia; 12.8 9.14.0.64"),
        (running("570.211.01", "H100"), "torch", {}, "2.14", "570 proprietary distro; 12.6 9.10.2.21"),
        (
            running("580.95.05", "H100", toolkits=[toolkit("13.0.2", True)]),
            "torch==2.8",
            {},
            "2.8",
            "580 proprietary distro; 12.8 9.10.2.21",
        ),
        (host("H100"), "torch>=2.7,==2.9.0+cu129", {}, "2.9", "580 open nvidia; 12.9 9.10.2.21"),
        (host("H100"), "torch==2.8.0rc1", {}, "2.8", "580 open nvidia; 12.8 9.10.2.21"),
        (
            running("550.163.01", "H100", platform="container"),
            "torch",
            {"allow_replace": True},
            "2.14",
            "12.6 9.10.2.21",
        ),
        (
            running("550.163.01", "H100", source="runfile"),
            "torch",
            {"allow_replace": True, "cuda": "none"},
            "2.14",
            "550 proprietary runfile",
        ),
        (host("A100"), "tensorflow==2.18", {}, "2.18", "580 open nvidia; 12.5 9.3.0.75"),
        (host("B200"), "tensorflow==2.18", {}, "2.18", "580 open nvidia; 12.8 9.7.1.26"),
        (host("H100"), "jax", {}, "0.12", "580 open nvidia; 13.0 9.12.0.46"),
        (host("H100"), "jax[cuda12]", {}, "0.12", "580 open nvidia; 12.9 9.10.2.21"),
        (host("V100"), "jax==0.7.0", {}, "0.7.0", "580 proprietary nvidia; 12.8 9.8.0.87"),
        (
            host("H100"),
            ["tensorflow==2.18", "torch==2.8"],
            {},
            "2.18",
            "580 open nvidia; 12.5 9.10.2.21; 12.8 9.10.2.21",
        ),
    ],
)
def test_choices(facts, framework, options, release, expected):
    assert brief(facts, framework=framework, **options) == expected
    assert resolve_stack(facts, framework=framework, **options)["frameworks"][0]["version"] == release


@pytest.mark.parametrize(
    ("clean", "spellings"),
    [
        (
            "torch==2.7",
            ["torch==2.7.1", "torch==2.7.*", " Torch == 2.7 ", "PyTorch 2.7", "torch=2.7", "pytorch-2.7", "torch2.7"],
        ),
        (
            "torch==2.7",
            [
                "torch~=2.7.0",
                "torch<2.8",
                "torch<=2.7",
                "torch>2.6,<2.9,!=2.8",
                "torch==2.7.x",
                "'torch==2.7'",
                ["torch==v2.7"],
            ],
        ),
        ("torch==2.10", ["torch==2.10.0", "torch 2.10"]),
        ("jax==0.7.2", ["jax==0.7", "jax==0.7.*", "jax[cuda13_local]<0.8"]),
        ("tensorflow==2.18", ["tensorflow[and-cuda]==2.18.1", "TF 2.18"]),
        (
            ["torch>=2.7,<2.9", "jax[cuda12,k8s]"],
            [
                "torch>=2.7,<2.9,jax[cuda12,k8s]",
                "['torch>=2.7,<2.9', 'jax[cuda12]']",
                "torch<2.9 jax[cuda12]",
                "torch<2.9\r\njax[cuda12]\r\n",
            ],
        ),
        (None, ["", "none", "None", []]),
    ],
)
def test_requirements_as_people_type_them(clean, spellings):
    def plan(framework):
        stack = resolve_stack(host("H100"), framework=framework)
        return [stack[key] for key in ("driver", "toolkits", "frameworks", "conflicts")]

    for spelling in spellings:
        assert plan(spelling) == plan(clean), spelling


@pytest.mark.parametrize(
    ("facts", "framework", "options", "cause", "fix"),
    [
        (host("RTX5090"), "torch==2.6", {}, "torch==2.6 has no build for the RTX5090", '"torch==2.7"'),
        (host("V100"), "torch>=2.15", {}, "no build for the V100", '"torch==2.14"'),
        (host("T4", architecture="aarch64"), "torch==2.13", {}, "no build for the T4", "gpufleet_framework"),
        (host("H100"), "torch==2.8", {"cuda": "13.0"}, "torch 2.8 has no build for CUDA 13.0", '"torch==2.9"'),
        (running("570.211.01", "H100"), "torch==2.15", {}, "Driver 570.211.01 cannot run CUDA 13.2", '"torch==2.14"'),
        (host("RTX5090"), "tensorflow==2.10", {}, "no build for the RTX5090", '"tensorflow==2.18"'),
        (running("525.147.05", "H100"), "tensorflow==2.15", {}, "compiling PTX", "tensorflow==2.1"),
        (host("T4"), "tensorflow==2.13", {"cudnn": 9}, "loads the system's cuDNN 8.6", "cudnn_version: auto"),
        (host("T4"), "tensorflow==2.13", {"cuda": "11.0"}, "no build for CUDA 11.0", "cuda_toolkit_version: auto"),
        (host("T4"), "tensorflow==2.3", {"cuda": "10.2"}, "no build for CUDA 10.2", "cuda_toolkit_version: auto"),
        (
            host("T4", system="rocky 9", cudnn=[OLD_CUDNN]),
            "tensorflow==2.13",
            {},
            "8.0.5 is older than the 8.6",
            'cudnn_version: "8.6"',
        ),
        (host("H100"), "jax==0.4.30", {}, "no release", '"jax==0.4.35"'),
        (host("H100"), "torch>2.8,<2.9", {}, "no release", '"torch==2.'),
        (host("H100"), "torch==1.13", {}, "no release of torch==1.13", '"torch==2.0"'),
        (host("H100"), "torch==2.8+cu118", {}, "no such CUDA build", '"torch==2.8"'),
        (host("H100"), "torhc==2.8", {}, "torhc", "Did you mean torch?"),
        (host("H100"), "tensorflwo", {}, "tensorflwo", "Did you mean tensorflow?"),
        (host("H100"), "torch=>2.8", {}, "cannot be", "torch>=2.7"),
        (host("H100"), "torch==2.8+cpu", {}, "no CUDA build", "+cu126"),
        (host("H100"), 2.8, {}, "requirements", "torch==2.8"),
        (host("H100"), "torch" + "<3," * 400, {}, "1,000 characters", "a line of its own"),
    ],
)
def test_conflicts(facts, framework, options, cause, fix):
    said_cause, _, said_fix = resolve_stack(facts, framework=framework, **options)["conflicts"][0].partition(" Fix: ")
    assert cause in said_cause and fix in said_fix


@pytest.mark.parametrize(
    ("facts", "framework", "warning"),
    [
        (host("V100"), "jax", "nvidia-cudnn-cu12==9.10.2.21"),
        (host("H100"), "torch>2.16", "torch after 2.16 is newer than the catalog"),
        (host("T4", system="rocky 9", cudnn=[OLD_CUDNN]), "torch==2.0", "the wheel brings its own"),
        (host("B200"), "tensorflow", "compiles PTX"),
        (host("H100"), "torch==2.17", "newer than the catalog"),
        (running("550.163.01", "H100"), "torch==2.8", "minor-version compatibility"),
    ],
)
def test_warnings(facts, framework, warning):
    assert any(warning in text for text in resolve_stack(facts, framework=framework)["warnings"])


def test_what_is_not_known_to_exist_is_null():
    assert resolve_stack(host("H100"), framework="torch==2.17")["pip_index"] is None
    assert resolve_stack(host("H100"), cuda="13.5")["container_image"] is None
    assert resolve_stack(host(), framework="torch")["frameworks"] == []
