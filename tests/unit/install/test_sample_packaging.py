"""Figures of what Canonical, NVIDIA and PyPI publish, written down here so that they are checked in any clone."""

import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.archive import choose_parts

from tests.lab.packaging.spec import RELATIONS
from tests.unit.prefix.toolkit_bench import Bench

from .hosts import host
from .test_framework_builds import RESOLUTIONS
from .test_lab_relations import CANONICAL, FROZEN_SET, INSTALLED, SHARED, lab, records, relation  # noqa: F401

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")


def one_of(*names):
    return dict.fromkeys(("provides", "conflicts", "replaces"), frozenset(names))


# Follows Ubuntu 24.04's index: virtual names keep branches apart, and a range ties the parts to one release.
UBUNTU_VERSION = "580.126.09-0ubuntu0.24.04.2"
UBUNTU = {
    "nvidia-headless-580-open": {
        "depends": {"nvidia-headless-no-dkms-580-open", "nvidia-dkms-580-open"},
        **one_of("nvidia-headless"),
    },
    "nvidia-utils-580": {"depends": {"nvidia-kernel-common-580-580.126.09"}, **one_of("nvidia-utils", "nvidia-smi")},
    "nvidia-kernel-common-580": {
        "depends": {"nvidia-firmware-580-580.126.09"},
        **one_of("nvidia-kernel-common"),
        "provides": {"nvidia-kernel-common", "nvidia-kernel-common-580-580.126.09"},
    },
    "nvidia-dkms-580-server-open": {
        "depends": {"dkms"}
        | {
            f"nvidia-kernel-{part} ({limit})"
            for part in ("source-580-server-open", "common-580-server")
            for limit in ("<= 580.126.09-1", ">= 580.126.09")
        },
        **one_of("nvidia-dkms-kernel"),
    },
}
# Follows the Depends of CUDA 13.0.2 in dpkg's status on a real host.
TOOLKIT = {
    ("cuda-crt-13-0", "13.0.88-1"): {"cuda-cudart-dev-13-0", "build-essential"},
    ("cuda-nvcc-13-0", "13.0.88-1"): {
        "build-essential",
        *(f"{name}-13-0" for name in ("cuda-cudart-dev", "libnvvm", "cuda-crt", "libnvptxcompiler")),
    },
    ("cuda-nvtx-13-0", "13.0.85-1"): set(),
}
NOT_IN_THE_LAB = {"libnvptxcompiler-13-0"}
# Follows what apt installs for NVIDIA's cuda-drivers 610: these have versions of their own.
BESIDE_THE_DRIVER = {("dkms", "1:3.2.1-1ubuntu1"), ("libnvidia-egl-gbm1", "1.1.4-2ubuntu1")}
# Follows what pip resolves: the requirement, its CUDA and its cuDNN.
TORCH = [("torch==2.10.0", "12.8", "9.10.2.21"), ("torch==2.12.1", "13.0", "9.20.0.48")]
TENSORFLOW = [
    ("tensorflow[and-cuda]==2.19.1", "12.5", "9.3.0.75"),
    ("tensorflow[and-cuda]==2.20.0", "12.9", "9.29.0.40"),
]
# Follows NVIDIA's manifests: the platforms of some parts. linux-aarch64 is Jetson's, and a server's Arm is linux-sbsa.
X86, SBSA, JETSON = "linux-x86_64", "linux-sbsa", "linux-aarch64"
PARTS = {
    "11.8.0": {
        (X86, SBSA, JETSON): "cuda_cccl cuda_cudart cuda_nvcc libcublas nsight_compute cuda_documentation",
        (X86, SBSA): "nvidia_driver fabricmanager",
        (X86, JETSON): "libcufile nvidia_fs",
        (JETSON,): "cuda_compat",
    },
    "13.0.2": {
        (X86, SBSA): "cuda_crt cuda_cudart cuda_nvcc libnvvm libcublas nsight_compute nvidia_driver imex mft",
        (X86,): "cuda_opencl cuda_nsight",
        ("linux-all",): "driver_assistant",
        ("windows-x86_64",): "nsight_vse",
    },
}


def manifest(release):
    """Follows redistrib_<release>.json: texts stand beside the parts and beside the platforms, and a size is a text."""
    found = {"release_date": "2020-01-01"}
    for platforms, names in PARTS[release].items():
        for name in names.split():
            found[name] = {"name": name, "version": "1.0"}
            for platform in platforms:
                path = f"{name}/{platform}/{name}-{platform}-1.0-archive.tar.xz"
                found[name][platform] = {"relative_path": path, "sha256": "5a" * 32, "md5": "5a" * 16, "size": "4096"}
    return found


def shape(value, path=()):
    if not isinstance(value, dict):
        return {(*path, type(value))}
    return {leaf for key, item in value.items() for leaf in shape(item, (*path, key))}


def all_relations(relations):
    return {field: set(relations.get(field, ())) for field in RELATIONS}


@needs_shared
def test_the_figures_are_the_published_ones():
    ubuntu = {key: row for path in CANONICAL.glob("580*_580.126.09-*") for key, row in records(path).items()}
    for name, wanted in UBUNTU.items():
        assert {field: relation(ubuntu[name, UBUNTU_VERSION], field) for field in RELATIONS} == all_relations(wanted)
    assert {key: relation(records(INSTALLED)[key], "depends") for key in TOOLKIT} == TOOLKIT
    for path, rows in ((FROZEN_SET, BESIDE_THE_DRIVER), (RESOLUTIONS, TENSORFLOW)):
        assert {"\t".join(row) for row in rows} <= set(path.read_text().splitlines())
    resolved = [line.split("\t") for line in RESOLUTIONS.read_text().splitlines()]
    assert set(TORCH) <= {(requirement, cuda[:4], cudnn) for requirement, cuda, cudnn in resolved}
    for release in PARTS:
        real = json.loads((SHARED / f"reference/data/cuda/redistrib_{release}.json").read_text())
        assert shape(manifest(release)) - shape(real) == set()


def test_the_labs_packages_have_these_relations(lab):  # noqa: F811
    for name, wanted in UBUNTU.items():
        assert all_relations(lab["noble"][name, UBUNTU_VERSION].relations) == all_relations(wanted), name
    for key, wanted in TOOLKIT.items():
        assert set(lab["ubuntu2404"][key].relations["depends"]) == wanted - NOT_IN_THE_LAB, key
    assert BESIDE_THE_DRIVER - set(lab["ubuntu2404"]) == set()


@pytest.mark.parametrize(("requirement", "cuda", "cudnn"), TORCH)
def test_torch_gets_what_pip_resolves(requirement, cuda, cudnn):
    stack = resolve_stack(host("H100"), framework=requirement)
    assert ([(row["cuda"], row["cudnn"]) for row in stack["frameworks"]], stack["warnings"]) == ([(cuda, cudnn)], [])


def test_only_the_tensorflow_that_resolves_to_a_cudnn_without_volta_needs_a_pin():
    def needs_pin(gpu, requirement):
        return "Pin nvidia-cudnn-cu12" in str(resolve_stack(host(gpu), framework=requirement)["warnings"])

    assert [needs_pin(gpu, row[0]) for gpu in ("V100", "H100") for row in TENSORFLOW] == [False, True, False, False]


@pytest.mark.parametrize(
    ("release", "architecture", "component", "wanted"),
    [
        ("11.8.0", "x86_64", "full", "cuda_cccl cuda_cudart cuda_nvcc libcublas libcufile nsight_compute"),
        ("11.8.0", "aarch64", "full", "cuda_cccl cuda_cudart cuda_nvcc libcublas nsight_compute"),
        ("11.8.0", "x86_64", "development", "cuda_cccl cuda_cudart libcublas libcufile"),
        ("13.0.2", "x86_64", "full", "cuda_crt cuda_cudart cuda_nvcc cuda_opencl libcublas libnvvm nsight_compute"),
        ("13.0.2", "x86_64", "compiler", "cuda_crt cuda_cudart cuda_nvcc libnvvm"),
        ("13.0.2", "aarch64", "runtime", "cuda_cudart libcublas"),
    ],
)
def test_selection_from_a_manifest(tmp_path, release, architecture, component, wanted):
    parts = choose_parts(Bench(tmp_path).context(architecture=architecture), release, manifest(release), [component])
    assert sorted(part.name for part in parts) == wanted.split()
    platform = {"x86_64": X86, "aarch64": SBSA}[architecture]
    assert {(part.download.location.url.split("/")[-2], part.download.size) for part in parts} == {(platform, 4096)}


def test_the_fingerprint_is_that_of_nvidias_key():
    """As gpg prints it for cuda-archive-keyring.gpg."""
    assert find_system("ubuntu", "24.04").fingerprint == "EB693B3035CD5710E231E123A4B469963BF863CC"
