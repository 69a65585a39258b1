"""The states of a real Slurm that only look drained, and what a node's own daemons need."""

import json

import pytest

from tests.integration.install.conftest import fleet  # noqa: F401
from tests.integration.install.fleet import tool
from tests.lab.schedulers import Slurm, wait_until

from .rollout import NEW, OLD, Rollout

pytestmark = pytest.mark.slow
ONLY_A_DRIVER = {"cuda_toolkit_version": "none", "cudnn_version": "none"}


@pytest.fixture
def slurm(fleet):  # noqa: F811
    fleet.start("head", os="slurm")
    slurm = Slurm(fleet.lab, prefix="")
    slurm.start(["gpu1"])

    def ask(state, **more):
        options = json.dumps({"scheduler": "slurm", "name": "gpu1", "state": state, "timeout": 1, **more})
        return tool("ansible", "-i", fleet.lab.inventory, "head", "-m", "gpufleet.nvidia.scheduler_node", "-a", options)

    slurm.ask, slurm.fleet = lambda state, **more: ask(state, **more).stdout, fleet
    return slurm


def flags(slurm):
    """But for the one that the controller sets and clears by itself, between its pings."""
    state = slurm.head.run("scontrol show node gpu1 | grep -oP '^ *State=\\K\\S+'").stdout.strip()
    return [flag for flag in state.split("+") if flag != "NOT_RESPONDING"]


def test_a_node_that_is_only_down_is_drained_too_and_left_as_it_was(slurm):
    slurm.update("gpu1", "State=DOWN Reason='no GPUs'")
    before = flags(slurm)
    assert "DRAIN" not in before
    for _ in range(2):
        assert '"drained_by_others": "no GPUs"' in slurm.ask("drained")
        assert {"DOWN", "DRAIN"} <= set(flags(slurm))
    slurm.ask("in_service")
    assert (flags(slurm), slurm.drained()) == (before, {"gpu1": "no GPUs"})


def test_someone_s_reason_comes_back_after_slurm_has_overwritten_it(slurm):
    slurm.update("gpu1", "State=DRAIN Reason='gres/gpu count reported lower than configured'")
    slurm.ask("in_service", their_reason="bad DIMM, ticket=7")
    assert slurm.drained() == {"gpu1": "bad DIMM, ticket=7"}


def test_a_suspended_job_is_waited_for(slurm):
    job = slurm.head.run("sbatch --parsable -o /dev/null --wrap 'sleep 999'").stdout.strip()
    wait_until("the job to start", lambda: slurm.job_state(job) == "RUNNING")
    slurm.head.run(f"scontrol suspend {job}")
    assert flags(slurm) == ["IDLE"]
    assert f"waiting for job {job} of root" in slurm.ask("drained")


def test_power_saving_has_to_spare_the_node(slurm):
    settings = slurm.head.run("cat /etc/slurm/slurm.conf").stdout
    saving = "SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=9000\n"
    cases = {"": True, "SuspendExcNodes=gpu[1]": False, "SuspendExcNodes=gpu1:1": True, "SuspendExcParts=gpu": False}
    for exception, refused in cases.items():
        slurm.head.write("/etc/slurm/slurm.conf", f"{settings}{saving}{exception}\n")
        slurm.head.run("systemctl restart controller")
        answer = slurm.ask("known")
        assert ("power saving" in answer, "SUCCESS" in answer) == (refused, not refused), answer


def test_power_saving_for_one_partition_alone(slurm):
    settings = (
        slurm.head.run("cat /etc/slurm/slurm.conf").stdout + "SuspendProgram=/bin/true\nResumeProgram=/bin/true\n"
    )
    cases = {"Nodes=gpu1 SuspendTime=9000": True, 'Nodes="" SuspendTime=9000': False}
    for partition, refused in cases.items():
        slurm.head.write("/etc/slurm/slurm.conf", f"{settings}PartitionName=saving {partition}\n")
        slurm.head.run("systemctl restart controller")
        answer = slurm.ask("known")
        assert ("may switch gpu1 off" in answer, "SUCCESS" in answer) == (refused, not refused), answer


def test_slurmd_and_a_oneshot_are_started_again(slurm):
    node = slurm.fleet.start("gpu1", gpus=["h100"])
    slurm.fleet.provision("--limit=gpu1", nvidia_driver_version=OLD, **ONLY_A_DRIVER).succeeded()
    units = {
        "slurmd": "ExecStart=sh -c 'exec /opt/slurmd 9999 </dev/nvidiactl'",
        "cap": "Type=oneshot\nExecStart=sh -c 'nvidia-smi >/run/capped'",
        "broken": "Type=oneshot\nExecStart=false",
    }
    for name, text in units.items():
        node.write(f"/etc/systemd/system/{name}.service", f"[Service]\n{text}\n[Install]\nWantedBy=multi-user.target\n")
    node.run("cp /bin/sleep /opt/slurmd && systemctl enable --now slurmd cap && ! systemctl enable --now broken")

    asked = {"nvidia_driver_version": 590, "gpufleet_upgrade_services": "cap,broken"}
    Rollout(slurm.fleet, "gpu1", **slurm.variables, **asked).ends(gpu1="upgraded")

    assert NEW in node.run("systemctl is-active slurmd && cat /run/capped").stdout
