"""NVIDIA's real kernel module, from Debian's real archive. Compiling it takes minutes, so it is done once."""

import re
import shutil

import pytest

from .bundles import BUNDLE, run
from .fleet import ABSENT

pytestmark = [pytest.mark.slow, pytest.mark.real_driver]


def test_debians_driver_is_bundled_and_then_built_with_dkms_on_a_host_with_no_network(fleet):
    fleet.start("builder", os="debian-real")
    host = fleet.start("node", os="debian-real", gpus=["a100"], closed=True)
    assert host.run("apt-get -o Acquire::Retries=0 update -o APT::Update::Error-Mode=any", check=False).returncode
    role = {"roles": ["gpufleet.nvidia.nvidia_driver"]}
    variables = {"nvidia_driver_source": "distro", "nvidia_driver_kernel": host.kernel, "cuda_toolkit_version": "none"}
    run(fleet, "node", playbook="gpufleet.nvidia.report").succeeded()
    run(fleet, "builder", playbook=BUNDLE, gpufleet_bundle_for="gpufleet-report/report.json", **variables).succeeded()
    variables["gpufleet_bundle"] = "gpufleet-bundle"
    fresh = host.snapshot()["packages"]

    fleet.play(role, "--limit=node", **variables).succeeded()

    version = re.match(r"[\d.]+", host.snapshot()["packages"]["nvidia-kernel-dkms"]).group()
    assert re.search(rf"nvidia-current/{version}, {host.kernel}, \w+: installed", host.run("dkms status").stdout)
    assert host.run(f"modinfo -k {host.kernel} -F vermagic nvidia-current").stdout.startswith(host.kernel)
    assert "nvidia-current" in host.run(f"modprobe -S {host.kernel} --show-depends nvidia").stdout
    assert "gpufleet-nouveau.conf" in host.run(f"lsinitramfs /boot/initrd.img-{host.kernel}").stdout
    facts = fleet.facts(host)["driver"]
    expected = {"state": "not_loaded", "installed_version": version, "loaded_version": None, "next_boot_ok": True}
    expected |= {"kernel_modules": "proprietary", "source": "distro", "max_cuda_version": "12.2"}
    assert {key: facts[key] for key in expected} == expected
    assert fleet.play(role, "--limit=node", **variables).succeeded().changed == {"node": 0}

    fleet.play(role, "--limit=node", **ABSENT).succeeded()
    assert set(host.snapshot()["packages"]) == set(fresh)
    shutil.rmtree(fleet.folder)
