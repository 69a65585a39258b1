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
LATEST = {"gpufleet_upgrade_kernel": "latest", "gpufleet_allow_reboot": True}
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


def running(machine):
    return machine.run("uname -r").stdout.strip()


def boot_policy(machine):
    return machine.run(
        "cat /etc/default/grub /etc/default/grub.d/*.cfg; ls /etc/kernel/*/*gpufleet*", check=False
    ).stdout


def test_a_kernel_that_does_not_boot_is_gone_after_a_reset_and_a_sound_one_stays(fleet, machine):
    """One test, because the emulator takes many minutes to install the driver."""
    (old, new), policy = machine.kernels, boot_policy(machine)
    script = "/etc/initramfs-tools/scripts/init-top/hang"
    machine.run(f"cat >{script} && chmod 755 {script}", input=HANG.format(kernel=new, words=HANGS))

    Rollout(fleet, "node", **LATEST, gpufleet_reboot_timeout=30).ends(FAILED, node="lost")
    wait_until("the new kernel to hang", lambda: HANGS in machine.console, BOOT_TIMEOUT)
    machine.reset()

    assert running(machine) == old
    run = Rollout(fleet, "node", **LATEST).ends(FAILED, node="rolled back")
    assert f"Kernel {new} did not boot" in run.output
    assert f"gnulinux-{old}-advanced" in machine.run("grep 'set default=' /boot/grub/grub.cfg").stdout

    machine.run(f"rm {script} && update-initramfs -u -k {new}")
    Rollout(fleet, "node", **LATEST).ends(node="upgraded")

    assert (running(machine), boot_policy(machine), sorted(kernels(machine))) == (new, policy, sorted([old, new]))
    assert "No such device" in machine.run("modprobe nvidia", check=False).stderr
    assert "NVRM: No NVIDIA GPU found" in machine.run("dmesg").stdout
    machine.reboot()
    assert running(machine) == new
