"""NVIDIA's real kernel module, from Debian's real archive."""

import re

import pytest

from .fleet import ABSENT


@pytest.mark.slow
def test_the_role_builds_debians_driver_with_dkms_and_the_facts_report_it(fleet):
    host = fleet.start("node", os="debian-real", gpus=["a100"])
    role = {"roles": ["gpufleet.nvidia.nvidia_driver"]}
    variables = {"nvidia_driver_source": "distro", "nvidia_driver_kernel": host.kernel}
    fresh = host.snapshot()["packages"]

    fleet.play(role, **variables).succeeded()

    version = re.match(r"[\d.]+", host.snapshot()["packages"]["nvidia-kernel-dkms"]).group()
    assert re.search(rf"nvidia-current/{version}, {host.kernel}, \w+: installed", host.run("dkms status").stdout)
    assert host.run(f"modinfo -k {host.kernel} -F vermagic nvidia-current").stdout.startswith(host.kernel)
    assert "nvidia-current" in host.run(f"modprobe -S {host.kernel} --show-depends nvidia").stdout
    assert "gpufleet-nouveau.conf" in host.run(f"lsinitramfs /boot/initrd.img-{host.kernel}").stdout
    facts = fleet.facts(host)["driver"]
    expected = {"state": "not_loaded", "installed_version": version, "loaded_version": None, "next_boot_ok": True}
    expected |= {"kernel_modules": "proprietary", "source": "distro", "max_cuda_version": "12.2"}
    assert {key: facts[key] for key in expected} == expected
    assert fleet.play(role, **variables).succeeded().changed == {"node": 0}

    fleet.play(role, **ABSENT).succeeded()
    assert set(host.snapshot()["packages"]) == set(fresh)
