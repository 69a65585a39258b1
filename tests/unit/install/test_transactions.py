"""The rules for a transaction, and what is asked of the package manager."""

import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.packages import INDEXED_NAMES, is_driver_package
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.manager import (
    parse_builds,
    parse_requirements,
    parse_simulation,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.driver_choice import DriverChoice
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.driver_requests import (
    driver_request,
    header_meta_packages,
    kernel_headers,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.requests import release_pins
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.transaction import (
    Available,
    Change,
    Rules,
    check_transaction,
    unneeded,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Package

from tests.unit.install.systems import SYSTEM

TOOLKIT = Rules("It", held_by_others=frozenset({"gcc", "libcudnn9*-9.10.2*"}))
DRIVER = Rules("It", "580.95.05", frozenset({"nvidia-open-570"}))


@pytest.mark.parametrize(
    ("rules", "change", "cause"),
    [
        (TOOLKIT, Change("libnvidia-compute-580", None, "580.95.05-0ubuntu1"), "change the driver"),
        (TOOLKIT, Change("nvidia-driver-cuda", "3:570.26-1.el9", "3:580.95.05-1.el9"), "change the driver"),
        (TOOLKIT, Change("cuda-drivers", "570.26-1", None), "change the driver"),
        (TOOLKIT, Change("slurmd", "23.11-1", None), "did not install: slurmd"),
        (TOOLKIT, Change("gcc", "4:13.2-1", "4:13.3-1"), "held"),
        (TOOLKIT, Change("libcudnn9-cuda-12", "9.10.2.21-1", "9.28.1.4-1"), "held"),
        (DRIVER, Change("libnvidia-gl", None, "620.70.06-1ubuntu1"), "another driver"),
        (DRIVER, Change("nvidia-kmod-common", None, "3:580.126.20-1.el9"), "another driver"),
        (DRIVER, Change("libnvidia-compute-535", "535.54.03-0ubuntu1", None), "did not install"),
        (DRIVER, Change("linux-image-6.8.0-52-generic", None, "6.8.0-52.53"), "kernel"),
        (DRIVER, Change("kernel-core", None, "5.14.0-570.el9"), "kernel"),
        (DRIVER, Change("kernel-64k-modules-core", None, "5.14.0-570.el9"), "kernel"),
    ],
)
def test_refused_changes(rules, change, cause):
    with pytest.raises(Refusal, match=cause):
        check_transaction([Change("make", None, "4.3-4"), change], rules)


def test_allowed_changes():
    changes = [
        Change("nvidia-open-570", "570.26-1", None),
        Change("nvidia-settings", None, "510.47.03-0ubuntu4"),
        Change("kernel-devel-matched", None, "5.14.0-503.el9"),
        Change("kernel-headers", None, "5.14.0-503.el9"),
        Change("libc6", "2.39-1", "2.39-2"),
    ]
    assert check_transaction(changes, DRIVER) is None


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("nvidia-container-toolkit", "1.20.0-1"),
        ("nvidia-cuda-toolkit", "12.0.140~12.0.1-4build4"),
        ("cuda-compat-13-0", "580.95.05-0ubuntu1"),
        ("cuda-driver-dev-13-0", "13.0.96-1"),
        ("firmware-nvidia-graphics", "20250410-2"),
        ("nvidia-driver-pinning-580.95.05", "580.95.05-1"),
    ],
)
def test_lookalikes_are_no_part_of_the_driver(name, version):
    assert not is_driver_package(name, version)


def test_apt_simulation_is_read():
    output = """Reading package lists...
Purg old:i386 [1.0] [other:amd64 ]
Remv moved [1:1.0]
Inst libc6 [2.39-1] (2.39-2 Ubuntu:24.04/noble-updates, Ubuntu:24.04/noble-security [amd64]) []
Inst libstdc++-13-dev (13.2-1 Ubuntu:24.04/noble [amd64])
Inst moved (1:2.0 NVIDIA CUDA:developer.download.nvidia.com [amd64])
Conf libc6 (2.39-2 Ubuntu:24.04/noble-updates [amd64])
"""
    assert parse_simulation(output) == [
        Change("old", "1.0", None),
        Change("moved", "1:1.0", "1:2.0"),
        Change("libc6", "2.39-1", "2.39-2"),
        Change("libstdc++-13-dev", None, "13.2-1"),
    ]


def test_removal_keeps_what_others_need_through_any_chain():
    database = parse_requirements(
        "driver\tinstalled\t\t,dkms (>= 3), gawk | awk\n"
        "dkms\tinstalled\t\tmake,gcc\n"
        "gcc\tinstalled\tc-compiler (= 1)\t,cpp:any\n"
        "cpp\tinstalled\t\t,\nmake\tinstalled\t\t,\ngawk\tinstalled\tawk\t,\nmawk\tinstalled\tawk\t,\n"
        "theirs\tinstalled\t\t,c-compiler, awk\n"
        "removed\tconfig-files\t\t,make\n"
    )
    ours = {"driver", "dkms", "gcc", "cpp", "make", "gawk", "never-arrived"}
    assert unneeded(ours, database) == {"driver", "dkms", "make", "gawk"}


@pytest.mark.parametrize(
    ("system", "kernel", "expected"),
    [
        (("debian", "12"), "6.1.0-28-cloud-amd64", {"linux-headers-6.1.0-28-cloud-amd64": None}),
        (("rhel", "8.10"), "4.18.0-553.el8_10.x86_64", {"kernel-devel": "4.18.0-553.el8_10"}),
        (
            ("rocky", "9.5"),
            "5.14.0-503.el9.aarch64+64k",
            dict.fromkeys(["kernel-64k-devel", "kernel-64k-devel-matched"], "5.14.0-503.el9"),
        ),
    ],
)
def test_headers_are_those_of_the_very_kernel(system, kernel, expected):
    assert kernel_headers(find_system(*system), kernel, []) == expected


def test_header_meta_packages_follow_the_kernel_flavour():
    names = ["linux-image-generic-hwe-24.04", "linux-image-6.8.0-51-generic", "linux-image-aws", "linux-headers-aws"]
    assert header_meta_packages([Package(name, "1") for name in names]) == ["linux-headers-generic-hwe-24.04"]


def test_the_request_pins_libraries_that_lack_nvidia_in_their_name():
    rows = [("nvidia-open-580", "580.95.05"), ("nvidia-dkms-580-open", "580.95.05")]
    rows += [("libxnvctrl0", "620.70.06"), ("libxnvctrl0", "580.95.05")]
    index = [Available(name, f"{version}-1", "nvidia") for name, version in rows if re.search(INDEXED_NAMES, name)]
    ubuntus = Package("libxnvctrl0", "510.47.03-0ubuntu4")
    request = driver_request(index, SYSTEM["ubuntu"], DriverChoice("580.95.05", "open", "nvidia"), [ubuntus])
    assert (request.pins["libxnvctrl0"], request.remove) == ("580.95.05-1", ())


def test_a_release_is_pinned_by_the_highest_floor_that_its_metas_reach():
    records = [
        ("cuda-toolkit-13-0", "13.0.2-1", "cuda-nvcc-13-0 (>= 13.0.88)"),
        ("cuda-toolkit-13-0", "13.0.1-1", "cuda-cudart-13-0 (>= 13.0.88), cuda-nvcc-13-0 (>= 13.0.48), cuda-cccl-13-0"),
        ("cuda-nvcc-13-0", "13.0.88-1", ""),
        ("cuda-nvcc-13-0", "13.0.48-2", "cuda-cudart-13-0 (>= 13.0.48), gcc (>= 4:6)"),
        ("cuda-nvcc-13-0", "13.0.48-1", ""),
        *(("cuda-cudart-13-0", f"13.0.{build}-1", "") for build in (96, 88, 48)),
        ("cuda-cccl-13-0", "13.0.85-1", ""),
    ]
    output = "".join(f"Package: {name}\nVersion: {version}\nDepends: {needs}\n\n" for name, version, needs in records)
    assert release_pins(parse_builds(output), ["cuda-toolkit-13-0"], "13.0.1") == {
        "cuda-toolkit-13-0": "13.0.1-1",
        "cuda-nvcc-13-0": "13.0.48-2",
        "cuda-cudart-13-0": "13.0.88-1",
    }


@pytest.mark.parametrize(
    ("steps", "changes"),
    [
        ("Purg gl:i386 [1]\nInst gl [1] (2 x)", [Change("gl:i386", "1", None), Change("gl", "1", "2")]),
        ("Inst gl:i386 [1] (2 x)\nInst gl [1] (2 x)", [Change("gl", "1", "2")]),
        ("Purg gl:i386 [1]\nPurg gl [1]", [Change("gl", "1", None)]),
    ],
)
def test_a_32_bit_copy_shows_where_it_would_be_lost(steps, changes):
    assert parse_simulation(steps) == changes


def test_nvlink5_is_part_of_the_driver():
    old = Change("nvlink5-580", "580.95.05-1", None)
    with pytest.raises(Refusal, match="would change the driver"):
        check_transaction([old], Rules("A toolkit"))
