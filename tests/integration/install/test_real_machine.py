"""NVIDIA's real driver under real firmware, GRUB and kernels, on an emulated machine with no GPU."""

import re

import pytest

from tests.lab.vm.machine import VirtualMachine

pytestmark = [pytest.mark.slow, pytest.mark.real_driver]

ROLE = {"roles": ["gpufleet.nvidia.nvidia_driver"]}
PATIENCE = 600  # seconds for the facts: each nvidia-smi makes the emulator load a module of 65 MB
PARAMETER = "NVreg_RestrictProfilingToAdminUsers=0"
VARIABLES = {
    "nvidia_driver_source": "distro",
    "nvidia_driver_compute_only": True,
    "nvidia_driver_module_parameters": PARAMETER,
}


def running_kernel(machine):
    return machine.run("uname -r").stdout.strip()


def has_nouveau(machine):
    return bool(re.search(r"^nouveau ", machine.run("cat /proc/modules").stdout, re.MULTILINE))


def assert_modprobe_reaches_nvidias_module(machine, kernel):
    machine.run("dmesg --clear")
    attempt = machine.run("modprobe --verbose nvidia", check=False)
    assert re.search(rf"insmod /lib/modules/{kernel}/updates/dkms/nvidia-current.ko .*{PARAMETER}", attempt.stdout)
    assert "No such device" in attempt.stderr
    assert "NVRM: No NVIDIA GPU found" in machine.run("dmesg").stdout


def install_and_reboot(fleet, machine, kernel):
    assert running_kernel(machine) == kernel
    assert has_nouveau(machine)
    first_boot = machine.boot_id

    run = fleet.play(ROLE, **VARIABLES, gpufleet_allow_reboot=True)

    # The A100 is only in sysfs, so the last step has to fail, and with the kernel's own reason.
    last_task = run.output.rpartition("TASK [")[2]
    assert run.status != 0
    assert "Finish after the reboot" in last_task, run.output
    assert "nvidia does not load" in last_task and "No such device" in last_task, run.output
    assert machine.boot_id != first_boot
    assert running_kernel(machine) == kernel
    assert not has_nouveau(machine)
    assert_modprobe_reaches_nvidias_module(machine, kernel)


def repair_a_kernel_without_headers(fleet, machine, kernel):
    facts = fleet.facts(machine, PATIENCE)
    assert (facts["host"]["secure_boot"], facts["driver"]["next_boot_ok"]) == (False, True)

    machine.run("apt-get update && apt-get install -y --no-install-recommends linux-image-amd64")
    facts = fleet.facts(machine, PATIENCE)
    assert (facts["host"]["next_boot_kernel"], facts["driver"]["next_boot_ok"]) == (kernel, False)

    machine.hide_gpu()
    fleet.play(ROLE, **VARIABLES, gpufleet_assume_gpus=["a100"]).succeeded()
    assert {f"linux-headers-{kernel}", "linux-headers-amd64"} <= set(machine.snapshot()["packages"])
    assert fleet.facts(machine, PATIENCE)["driver"]["next_boot_ok"] is True


def test_the_driver_outlives_a_reboot_and_a_new_kernel(fleet):
    machine = VirtualMachine(fleet.lab).start()
    old, new = machine.kernels
    install_and_reboot(fleet, machine, old)
    repair_a_kernel_without_headers(fleet, machine, new)

    machine.reboot()

    assert running_kernel(machine) == new
    assert not has_nouveau(machine)
    assert_modprobe_reaches_nvidias_module(machine, new)
    assert fleet.play(ROLE, **VARIABLES, gpufleet_assume_gpus=["a100"]).succeeded().changed == {"node": 0}


def test_secure_boot_is_detected_and_an_unsigned_install_is_refused(fleet):
    machine = VirtualMachine(fleet.lab).start(secure_boot=True)
    unsigned = machine.run("insmod /usr/lib/lab/modules/$(uname -r)/nvidia-current.ko", check=False)
    assert "Key was rejected by service" in unsigned.stderr
    assert fleet.facts(machine, PATIENCE)["host"]["secure_boot"] is True
    before, boot = machine.snapshot(), machine.boot_id

    run = fleet.play(ROLE, **VARIABLES, gpufleet_allow_reboot=True)

    assert run.status != 0
    for words in ("Secure Boot", "Fix:", "mokutil --import"):
        assert words in run.output, run.output
    assert (machine.snapshot(), machine.boot_id) == (before, boot)
    assert has_nouveau(machine)
