"""Hosts that release 0.2.0 provisioned are taken over with no reinstall, and looked after like new ones."""

import pytest

from .released import as_released

pytestmark = pytest.mark.slow

PUBLIC = "/public/software/cuda-11.8"


def test_nothing_is_installed_again_and_damage_is_found(fleet):
    hosts = [fleet.start("apt", gpus=["h100"]), fleet.start("dnf", os="rocky", gpus=["v100"])]
    prefix = {"apt": {"cuda_toolkit_version": [{"version": "13.0"}, {"version": "11.8", "prefix": PUBLIC}]}}
    fleet.provision(host_vars=prefix, **as_released(fleet)).succeeded()
    before = [host.snapshot() for host in hosts]
    fleet.mirror.clear()

    run = fleet.provision(host_vars=prefix).succeeded()
    assert {name: row[-1] for name, row in run.rows.items()} == {"apt": "ok", "dnf": "ok"}, run.output
    assert all("passed" in checks for checks in run.checks.values())
    assert (run.changed, fleet.mirror.requests()) == ({"apt": 0, "dnf": 0}, [])
    assert [host.snapshot() for host in hosts] == before
    assert [fleet.problems(host) for host in hosts] == [[], []]

    hosts[0].run(f"rm {PUBLIC}/bin/nvcc")
    hosts[0].run(f"lib=$(realpath {PUBLIC}/lib64/libcudnn.so); head -c $(stat -c %s $lib) /dev/zero >$lib")
    assert fleet.problems(hosts[0]) == ["toolkit_files_damaged", "cudnn_files_damaged"]
    run = fleet.provision("--limit", "apt", playbook="gpufleet.nvidia.verify")
    assert run.status == 2 and "bin/nvcc" in run.remarks("apt")
    assert "set-aside" in fleet.provision("--limit", "apt", host_vars=prefix).succeeded().output
    assert fleet.problems(hosts[0]) == []
