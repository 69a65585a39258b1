"""Kernel updates under real firmware and GRUB, with Debian's real driver, on an emulated machine with no GPU."""

import os

import pytest

from tests.integration.install.fleet import Fleet, kernels
from tests.lab import Lab
from tests.lab.schedulers import wait_until
from tests.lab.vm.machine import BOOT_TIMEOUT, VirtualMachine

from .rollout import Rollout

pytestmark = [pytest.mark.slow, pytest.mark.real_driver]

DRIVER = {"nvidia_driver_source": "distro", "nvidia_driver_compute_only": True}

FAILED = 2
HANGS = "The lab stops this kernel here."
# Runs in the initramfs, before the root is mounted.
HANG = """#!/bin/sh
[ "$1" != prereqs ] && [ "$(uname -r)" = {kernel} ] || exit 0
echo '{words}' >/dev/ttyS0
while :; do sleep 60; done
"""


@pytest.fixture
def fleet(tmp_path):
    with Lab(f"real-kernel-{os.getpid()}") as lab:
        yield Fleet(lab, tmp_path)


@pytest.fixture
def machine(fleet):
    machine = VirtualMachine(fleet.lab).start()
    machine.hide_gpu()  # it is only in sysfs, so no check of it could pass
    fleet.play({"roles": ["gpufleet.nvidia.nvidia_driver"]}, **DRIVER, gpufleet_assume_gpus=["a100"]).succeeded()
    return machine


def moving_to(kernel):
    return {"gpufleet_upgrade_kernel": kernel, "gpufleet_allow_reboot": True}


def running(machine):
    return machine.run("uname -r").stdout.strip()


def boot_policy(machine):
    return machine.run(
        "cat /etc/default/grub /etc/default/grub.d/*.cfg; ls /etc/kernel/*/*gpufleet*", check=False
    ).stdout


def test_a_kernel_update_passes(fleet, machine):
    (old, new), policy = machine.kernels, boot_policy(machine)

    Rollout(fleet, "node", **moving_to("latest")).ends(node="upgraded")

    assert (running(machine), boot_policy(machine), sorted(kernels(machine))) == (new, policy, sorted([old, new]))
    assert "No such device" in machine.run("modprobe nvidia", check=False).stderr
    assert "NVRM: No NVIDIA GPU found" in machine.run("dmesg").stdout
    machine.reboot()
    assert running(machine) == new


def test_a_kernel_that_does_not_boot_is_gone_after_a_reset(fleet, machine):
    old, new = machine.kernels
    request, policy = moving_to(new), boot_policy(machine)
    script = "/etc/initramfs-tools/scripts/init-top/hang"
    machine.run(f"cat >{script} && chmod 755 {script}", input=HANG.format(kernel=new, words=HANGS))

    Rollout(fleet, "node", **request, gpufleet_reboot_timeout=60).ends(FAILED, node="lost")
    wait_until("the new kernel to hang", lambda: HANGS in machine.console, BOOT_TIMEOUT)
    machine.reset()

    assert running(machine) == old
    run = Rollout(fleet, "node", **request).ends(FAILED, node="rolled back")
    assert f"Kernel {new} did not boot" in run.output
    machine.reboot()
    assert running(machine) == old

    machine.run(f"dpkg --remove linux-image-{new}")
    assert boot_policy(machine) == policy and 'set default="0"' in machine.run("cat /boot/grub/grub.cfg").stdout
