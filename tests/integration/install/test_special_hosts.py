"""Hosts whose driver is not ours to manage."""

import pytest

from .fleet import (
    cuda_status,
    driver_set,
)

pytestmark = pytest.mark.slow


def test_a_driver_that_belongs_to_something_else_is_left_alone_with_the_reason(fleet):
    host = fleet.start("node", gpus=["h100"], nvswitch=True)
    for mark, platform, reason in (
        ("/etc/dgx-release", "linux", "DGX"),
        ("/usr/bin/nvidia-gridd", "linux", "vGPU"),
        ("/run/nvidia/driver/usr/bin/nvidia-smi", "linux", "GPU Operator"),
        ("/etc/nv_tegra_release", "auto", "jetson"),
        ("/.dockerenv", "auto", "container"),
    ):
        host.write(mark, "")
        stack = fleet.settled(host, version=580, allow_replace=True, take_over=True, platform=platform)["stack"]
        assert stack["driver"] is None and reason.lower() in " ".join(stack["reasons"]).lower()
        host.run(f"rm {mark}")
    assert driver_set(host) == {}


def test_wsl2_gets_toolkit_and_cudnn_and_no_driver(fleet):
    host = fleet.start("node", gpus=["l4"])
    host.run("echo 5.15.167.4-microsoft-standard-WSL2 >/run/lab/osrelease")
    run = fleet.provision("-e", "gpufleet_platform=auto", cuda_toolkit_version="12.8").succeeded()
    assert run.rows["node"][2] == "12.8" and "libcudnn9-cuda-12" in host.snapshot()["packages"]
    assert driver_set(host) == {}


def test_gpus_bound_to_vfio_are_left_alone(fleet):
    assert fleet.settled(fleet.start("hypervisor", gpus=["h100"] * 2, vfio=[0, 1]))["stack"]["driver"] is None
    # The V100 is passed through, so it neither limits the driver nor is taken.
    host = fleet.start("mixed", gpus=["v100", "b200"], vfio=[0])
    fleet.converge(host)
    assert [gpu["kernel_driver"] for gpu in fleet.facts(host)["gpus"]] == ["vfio-pci", "nvidia"]
    assert cuda_status(host) == 0
