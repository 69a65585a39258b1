"""Kernel updates on Rocky, through grubby."""

import json

import pytest

from tests.integration.install.fleet import add_kernel, kernels
from tests.lab.schedulers import wait_until

from .rollout import NEW, OLD, PATIENCE, Rollout, fault, provisioned, wholly

pytestmark = pytest.mark.slow

OLD_KERNEL, NEW_KERNEL = "5.14.0-503.14.1.el9_5.x86_64", "5.14.0-503.15.1.el9_5.x86_64"
LATEST = {"gpufleet_upgrade_kernel": "latest", "gpufleet_allow_reboot": True}
FAILED = 2
# The first question for the boot's id comes before the shutdown.
SSH_THAT_HANGS = """#!/bin/sh
case "$*" in *random/boot_id*)
  [ -e {asked} ] && touch {asked}.again && exec tail --pid=$PPID -f /dev/null
  touch {asked};;
esac
exec ssh "$@"
"""


@pytest.fixture
def fleet(tmp_path):
    with provisioned("kernel", tmp_path, {"node": {"os": "rocky", "gpus": ["a100"]}}) as fleet:
        fleet.lab.hosts["node"].run("dnf -y install grubby")
        yield fleet


@pytest.fixture
def node(fleet):
    return fleet.lab.hosts["node"]


def running_and_default(node):
    running, default = node.run("uname -r; grubby --default-kernel").stdout.split()
    return running, default.removeprefix("/boot/vmlinuz-")


def test_kernel_and_driver_move_together_and_back(fleet, node):
    Rollout(fleet, "node", "--check", **LATEST, nvidia_driver_version=NEW).ends(node="would upgrade")
    assert kernels(node) == [OLD_KERNEL]

    Rollout(fleet, "node", **LATEST, nvidia_driver_version=NEW).ends(node="upgraded")
    assert (running_and_default(node), wholly(node)) == ((NEW_KERNEL, NEW_KERNEL), NEW)
    Rollout(fleet, "node", **LATEST, nvidia_driver_version=NEW).ends(node="up to date")

    Rollout(fleet, "node", gpufleet_upgrade_rollback=True, gpufleet_allow_reboot=True).ends(node="rolled back")
    assert (running_and_default(node), wholly(node)) == ((OLD_KERNEL, OLD_KERNEL), OLD)
    assert kernels(node) == [OLD_KERNEL, NEW_KERNEL]


def test_a_kernel_that_hangs_is_gone_after_a_power_cycle(fleet, node):
    with fault(node, "hang-kernel", NEW_KERNEL):
        Rollout(fleet, "node", **LATEST, gpufleet_reboot_timeout=30).ends(FAILED, node="lost")
        wait_until("the hang", (node.disk / "etc/lab/has-hung").exists, PATIENCE)
        node.cut_power()
    assert running_and_default(node) == (OLD_KERNEL, OLD_KERNEL)

    run = Rollout(fleet, "node", **LATEST).ends(FAILED, node="rolled back")
    assert f"Kernel {NEW_KERNEL} did not boot" in run.output


def test_a_login_that_the_shutdown_cuts_off_does_not_hold_the_run(fleet, node, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text(SSH_THAT_HANGS.format(asked=tmp_path / "asked"))
    ssh.chmod(0o755)
    with fault(node, "hang-kernel", NEW_KERNEL):
        run = Rollout(fleet, "node", **LATEST, gpufleet_reboot_timeout=1, ansible_ssh_executable=str(ssh))
        run.ends(FAILED, node="lost")
    assert (tmp_path / "asked.again").exists() and "power cycle it" in " ".join(run.output.split())


def test_a_failed_build_drains_nothing_and_keeps_the_default(fleet, node):
    with fault(node, "fail-dkms-build", NEW_KERNEL):
        run = Rollout(fleet, "node", **LATEST).ends(FAILED, node="refused")
    assert "nvidia_driver_version" in run.output and NEW in run.output
    node.reboot()
    assert running_and_default(node) == (OLD_KERNEL, OLD_KERNEL)


def test_a_kernel_that_someone_else_installed(fleet, node):
    add_kernel(node)
    fleet.provision(gpufleet_allow_reboot=True).succeeded()  # gives it its module
    for playbook in ("provision", "verify", "repair"):
        allowed = {"gpufleet_allow_reboot": True, "gpufleet_hosts": "node"}
        fleet.provision("-e", json.dumps(allowed), playbook=f"gpufleet.nvidia.{playbook}").succeeded()
    assert running_and_default(node) == (OLD_KERNEL, NEW_KERNEL)
    assert fleet.facts(node)["driver"]["reboot_required"]
    Rollout(fleet, "node", gpufleet_allow_reboot=True).ends(node="up to date")
    Rollout(fleet, "node", **{**LATEST, "gpufleet_upgrade_kernel": "installed"}).ends(node="upgraded")
    assert running_and_default(node) == (NEW_KERNEL, NEW_KERNEL)


def test_boot_on_lvm_is_refused_before_any_change(fleet, node):
    with fault(node, "boot-storage", "lvm"):
        run = Rollout(fleet, "node", **LATEST).ends(FAILED, node="refused")
    assert "cannot boot a kernel only once" in run.output and kernels(node) == [OLD_KERNEL]
