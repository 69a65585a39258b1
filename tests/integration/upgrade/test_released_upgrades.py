"""Upgrades that release 0.2.0 began or finished are resumed and rolled back, and the hosts are then uninstalled."""

import pytest

from tests.integration.install.conftest import fleet  # noqa: F401
from tests.integration.install.released import as_released

from .rollout import NEW, OLD, Rollout, fault, journal, state, wholly

pytestmark = pytest.mark.slow
FAILED = 2
SECOND_GPU = "nvidia-smi --query-gpu=uuid --format=csv,noheader | tail -1"
STACK = {"nvidia_driver_version": OLD, "cuda_toolkit_version": "12.8", "cudnn_version": "9.10"}


def test_they_are_resumed_rolled_back_and_uninstalled(fleet):  # noqa: F811
    released = as_released(fleet)
    hosts = {"apt": fleet.start("apt", gpus=["h100"] * 2), "dnf": fleet.start("dnf", os="rocky", gpus=["a100"])}
    fresh = {name: host.snapshot()["packages"] for name, host in hosts.items()}
    fleet.provision(**released, **STACK).succeeded()
    before = {name: state(host) for name, host in hosts.items()}

    Rollout(fleet, "dnf", **released, nvidia_driver_version=590).ends(dnf="upgraded")
    node = hosts["apt"]
    with fault(node, "cuda-fault", f"cuMemcpyDtoH wrong {node.run(SECOND_GPU).stdout}"):
        run = Rollout(fleet, "apt", **released, nvidia_driver_version=590)
        run.until(lambda: journal(node).get("phase") == "switching").kill()
        node.cut_power()
        node.write("/var/lib/gpufleet/.gpufleetk_3x9qz1~", "{")  # as a cut in the middle of a write leaves it
        assert journal(node)["baseline"]["faults"]
        # The check that failed before the upgrade is known again, so it is no reason to go back.
        Rollout(fleet, "apt", nvidia_driver_version=590).ends(FAILED, apt="failed")
        assert wholly(node) == NEW
    Rollout(fleet, "apt", nvidia_driver_version=590).ends(apt="upgraded")

    Rollout(fleet, "apt,dnf", gpufleet_upgrade_rollback=True).ends(apt="rolled back", dnf="rolled back")
    for name, host in hosts.items():
        now = state(host)
        assert now == before[name], [key for key in {*now, *before[name]} if now.get(key) != before[name].get(key)]
    run = fleet.provision(**STACK).succeeded()
    assert {name: row[-1] for name, row in run.rows.items()} == {"apt": "ok", "dnf": "ok"}, run.output
    fleet.provision("-e", "gpufleet_hosts=all", playbook="gpufleet.nvidia.uninstall").succeeded()
    assert {name: host.snapshot()["packages"] for name, host in hosts.items()} == fresh
