import pytest

from tests.integration.upgrade.rollout import NEW, wholly
from tests.lab import Lab
from tests.lab.schedulers import Slurm


@pytest.fixture(scope="module")
def lab():
    return Lab.attach("molecule-fleet")


@pytest.fixture(scope="module")
def nodes(lab):
    return {name: host for name, host in lab.hosts.items() if name != "head"}


def test_every_node_runs_the_new_driver_with_its_fabric_manager(nodes):
    assert [wholly(node) for node in nodes.values()] == [NEW] * 6
    assert {node.run("systemctl is-active nvidia-fabricmanager").stdout for node in nodes.values()} == {"active\n"}


def test_each_node_left_service_once_and_never_more_than_two(lab, nodes):
    slurm = Slurm(lab)
    assert sorted(name for name, out in slurm.history() if out) == sorted(nodes)
    assert (slurm.most_out(), slurm.drained()) == (2, {})


def test_the_job_finished_untouched(lab):
    assert Slurm(lab).job_state("1") == "COMPLETED"
