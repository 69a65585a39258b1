"""A node that was broken before its upgrade: it goes neither back, nor back to service."""

import json

import pytest

from tests.integration.install.fleet import JOB, loaded
from tests.lab.schedulers import Slurm

from .rollout import JOURNAL, NEW, OLD, Rollout, fault, journal, provisioned

pytestmark = pytest.mark.slow
FAILED = 2
SECOND_GPU = "nvidia-smi --query-gpu=uuid --format=csv,noheader | tail -1"
ONLY_A_DRIVER = {"cuda_toolkit_version": "none", "cudnn_version": "none"}


def test_a_gpu_that_computes_wrongly_keeps_its_node_drained_until_it_passes(tmp_path):
    hosts = {"node": {"os": "ubuntu", "gpus": ["h100"] * 2}, "head": {"os": "slurm"}}
    with provisioned("old-fault", tmp_path, hosts, **ONLY_A_DRIVER) as fleet:
        node, slurm = fleet.lab.hosts["node"], Slurm(fleet.lab)
        slurm.start(["node"])

        def upgrade(version):
            return Rollout(fleet, "node", **slurm.variables, nvidia_driver_version=version)

        with fault(node, "cuda-fault", f"cuMemcpyDtoH wrong {node.run(SECOND_GPU).stdout}"):
            run = upgrade(590).ends(FAILED, node="failed")
            assert run.rows["node"][1:] == [f"{NEW} open", "failed", "still out"]
            assert "kernel check of GPU" in slurm.drained()["node"]
            assert "error" in [problem["severity"] for problem in fleet.facts(node)["problems"]]

            # The first release would have got this far with it, and been interrupted.
            stored = {**journal(node), "phase": "returning", "outcome": "upgraded"}
            del stored["held_for"], stored["baseline"]["passed"]
            node.write(JOURNAL, json.dumps(stored))
            upgrade(590).ends(FAILED, node="failed")
            assert loaded(node)[0] == NEW

            # Another driver can be tried on it.
            upgrade(595).ends(FAILED, node="failed")
            assert loaded(node)[0].startswith("595")
        assert ("node", False) not in slurm.history()
        upgrade(595).ends(node="upgraded")
        assert (slurm.drained(), fleet.problems(node)) == ({}, [])


def test_a_node_with_a_deleted_library_is_never_called_fine(tmp_path):
    settings = {"cuda_toolkit_version": "12.8", "cudnn_version": "9.10"}
    with provisioned("deleted", tmp_path, {"node": {"os": "ubuntu", "gpus": ["h100"]}}, **settings) as fleet:
        node = fleet.lab.hosts["node"]
        Rollout(fleet, "node").ends(node="up to date")
        node.run("mv /usr/lib/x86_64-linux-gnu/libcudnn.so.9.* /root")
        assert "cudnn" in Rollout(fleet, "node").ends(FAILED, node="unhealthy").closing

        # Neither a drain that times out nor the way back from a bad driver returns it.
        node.run(JOB)
        Rollout(fleet, "node", nvidia_driver_version=590, gpufleet_upgrade_drain_timeout=0).ends(FAILED, node="failed")
        node.run("systemctl stop job")
        with fault(node, f"cuda-fault-{NEW}", "cuInit 999"):
            run = Rollout(fleet, "node", nvidia_driver_version=590).ends(FAILED, node="failed")
        assert run.rows["node"][1:] == [f"{OLD} open", "failed", "still out"]

        fleet.provision(nvidia_driver_version=OLD, **settings).succeeded()
        Rollout(fleet, "node", nvidia_driver_version=590).ends(FAILED, node="rolled back")
        assert (journal(node)["phase"], fleet.problems(node)) == ("closed", [])

        # A damaged toolkit is no reason to take back the one that comes beside it.
        node.run("rm /usr/local/cuda-12.8/bin/nvcc")
        run = Rollout(fleet, "node", cuda_toolkit_version="12.9").ends(FAILED, node="failed")
        assert "12.9" in run.rows["node"][1]


def test_a_node_without_libcuda_is_returned_only_with_a_working_one(tmp_path):
    with provisioned("libcuda", tmp_path, {"node": {"os": "ubuntu", "gpus": ["h100"]}}, **ONLY_A_DRIVER) as fleet:
        node = fleet.lab.hosts["node"]
        node.run("rm /usr/lib/x86_64-linux-gnu/libcuda.so.*.*")
        Rollout(fleet, "node").ends(FAILED, node="unhealthy")
        with fault(node, f"cuda-fault-{NEW}", "cuInit 999"):
            Rollout(fleet, "node", nvidia_driver_version=590).ends(FAILED, node="failed")
        Rollout(fleet, "node", nvidia_driver_version=590).ends(node="upgraded")
        assert fleet.problems(node) == []
