"""One story, in the order of the file. The commands are those of docs/first-job.md."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.lab import Lab
from tests.lab.schedulers import Slurm, wait_until

SCRATCH = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"])
NEW_GRES = "gpu:2g.20gb:3,gpu:h100:1"


@pytest.fixture(scope="module")
def lab():
    return Lab.attach("molecule-cluster")


@pytest.fixture(scope="module")
def node(lab):
    return lab.hosts["gpu01"]


@pytest.fixture(scope="module")
def slurm(lab):
    return Slurm(lab, prefix="")


def start(playbook):
    command = f"ansible-playbook -i inventory/lab.yml -i site gpufleet.nvidia.{playbook} -e gpufleet_hosts=gpu_nodes"
    with open(SCRATCH / "playbook.txt", "w") as log:
        variables = {**os.environ, "ANSIBLE_FORCE_COLOR": "false"}
        return subprocess.Popen(
            command.split(), cwd=SCRATCH, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )


def output():
    return " ".join((SCRATCH / "playbook.txt").read_text().split())


def instances(node):
    return sorted(re.findall(r"MIG (\S+) +Device", node.run("nvidia-smi -L").stdout))


def test_a_job_gets_a_mig_instance(node, slurm):
    slurm.join("gpu01")
    assert slurm.device_of_a_job("gpu01", "1g.10gb") == "1g.10gb of GPU 0"
    assert slurm.device_of_a_job("gpu01", "h100") == "GPU 1"


def test_the_layout_changes_only_after_the_running_job(node, slurm):
    job = slurm.submit("gpu01", gres="3g.40gb")
    variables = SCRATCH / "site/group_vars/gpu_nodes.yml"
    variables.write_text(variables.read_text().replace("{3g.40gb: 1, 1g.10gb: 4}", "{2g.20gb: 3}"))

    upgrade = start("upgrade")
    wait_until("the drain", lambda: upgrade.poll() is not None or slurm.drained(), 600)
    assert re.search(r"After this upgrade, gpu01 needs Gres=gpu:\w+_2g.20gb:3,gpu:h100:1,", output()), output()
    with pytest.raises(subprocess.TimeoutExpired):
        upgrade.wait(10)
    assert (slurm.job_state(job), instances(node)) == ("RUNNING", ["1g.10gb"] * 4 + ["3g.40gb"])
    assert slurm.finish("gpu01", job) == "COMPLETED"

    assert upgrade.wait(600) == 2, output()
    assert instances(node) == ["2g.20gb"] * 3
    assert re.search(r"gpufleet upgrade: gpu01 needs Gres.gpu:\w+_2g.20gb:3", slurm.drained()["gpu01"])


def test_the_node_returns_once_slurm_conf_and_slurmctld_agree(slurm):
    slurm.set_gres("gpu01", NEW_GRES)
    assert start("upgrade").wait(900) == 2 and "and slurmctld does not accept" in output(), output()
    slurm.restart()
    assert start("upgrade").wait(900) == 0, output()
    assert slurm.drained() == {}
    assert slurm.device_of_a_job("gpu01", "2g.20gb") == "2g.20gb of GPU 0"


def test_the_layout_and_the_power_limit_are_back_after_a_reboot(node, slurm):
    node.reboot()
    wait_until("slurmd", lambda: node.run("systemctl is-active slurmd", check=False).returncode == 0)
    assert instances(node) == ["2g.20gb"] * 3
    assert node.run("nvidia-smi --query-gpu=power.limit --format=csv,noheader").stdout == "500.00 W\n" * 2
    assert slurm.device_of_a_job("gpu01", "2g.20gb") == "2g.20gb of GPU 0"

    assert start("provision").wait(600) == 0, output()
    assert re.search(r"gpu01 : ok=\d+ changed=0 ", output()), output()
