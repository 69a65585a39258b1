"""slurmd's restart, the plan, a configless cluster, an upgrade's steps, and drift."""

import json
import shutil

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.record_facts import read_record_facts
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.survey import survey_host
from ansible_collections.gpufleet.nvidia.plugins.module_utils._slurm.component import GresComponent
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.record_drift import record_drift

from tests.unit.facts.hosts import bus
from tests.unit.installers.conftest import PLAN
from tests.unit.installers.scratch_host import ScratchMachine

from .nodes import GRES, MIXED, MODEL, PATH, SHAPE, SLURM_CONF

SPLIT = "gpu:3g.40gb:1,gpu:1g.10gb:2,gpu:h100:1"


def starts(node):
    return node.read("units").get("slurmd.service")


def steps(node, **options):
    return node.run(PLAN, dry=True, manage=[], slurm_gres={"state": "present", **options}).steps["gres"]


def test_slurmd_is_restarted_once_it_has_no_job(node):
    node.slurm_conf("gpu:2")
    node.start_slurmd()
    node.start_step()
    assert node.converge(GRES).restart_required == ["slurmd"] and starts(node) == 1
    assert steps(node) == []
    node.start_step("/usr/sbin/slurmstepd\0infinity")
    assert steps(node)
    assert node.converge(GRES).changes == ["start slurmd.service"] and starts(node) == 2


@pytest.mark.parametrize(
    ("minors", "site", "waits"),
    [
        ((1, 0), "Name=gpu File=/dev/nvidia[0-1]\n", True),
        ((0, 1), "AutoDetect=nvidia\n", True),
        ((0, 1), "Name=gpu File=/dev/nvidia[0-1]\n", False),
    ],
)
def test_the_order_of_the_gpus_stays_while_a_job_runs(new_node, minors, site, waits):
    node, head = new_node(minors=minors), new_node("head")
    for host in (node, head):
        host.slurm_conf("gpu:2", nodes="gpu01")
        host.write(PATH, site)
    node.start_step()
    head.run(GRES, step="write", handed=node.run(GRES, dry=True, host="head").handed)
    node.converge(GRES)
    assert (node.text() == site, head.text() == site) == (waits, waits)
    node.take(["/proc/77/comm"])
    node.run(GRES)
    assert "BEGIN" in node.text()


def test_another_users_slurmd_does_not_count(node):
    node.put({"/proc/9/comm": "slurmd", "/proc/9/cmdline": "slurmd\0-N\0other", "/proc/9/status": "Uid:\t7\t0\t0\t0"})
    assert node.run(GRES).node_name == "gpu01"


def test_a_slurmd_that_is_down_stays_down(node):
    assert node.converge(GRES).changes == [f"write {PATH}"] and starts(node) is None


def test_a_slurmd_that_detects_is_restarted_for_new_instances_of_the_same_kind(node):
    node.add_nvml()
    node.split(0, MIXED)
    node.run(GRES)
    node.start_slurmd()
    node.split(0, {1: "3g.40gb", 11: "1g.10gb", 12: "1g.10gb"})
    assert node.converge(GRES).changes == ["start slurmd.service"]


def test_the_plan_tells_the_value_and_has_no_step_afterwards(node):
    node.slurm_conf("gpu:h100:2")
    assert node.run(PLAN, dry=True, manage=[]).steps["gres"] == []  # it is off
    assert steps(node)[0]["summary"] == "gres.conf, for Gres=gpu:h100:2" and steps(node, state="absent") == []
    node.run(GRES)
    assert steps(node) == [] and steps(node, state="absent")


def test_check_mode_works_from_the_layout_and_the_driver_that_are_to_come(node):
    coming = {"layouts": {bus(0): list(MIXED.values())}}
    node.slurm_conf("gpu:h100:2")
    with pytest.raises(Refusal, match=f"needs Gres=gpu:{MODEL}_3g.40gb:1,"):
        node.run(GRES, dry=True, predicted=coming)
    node.slurm_conf(SPLIT)
    assert node.run(GRES, dry=True, predicted=coming).gres == SPLIT

    node.take(["/proc/driver/nvidia/version"])
    assert node.run(GRES, dry=True, predicted={"driver": True}).changes == [f"write {PATH}"]
    waiting = node.run(GRES, predicted={"driver": True})
    assert waiting.changes == [] and "until the driver runs" in waiting.notes[0]


def test_an_upgrade_tells_a_disagreement_beforehand_and_holds_the_node_until_it_is_gone(node):
    def plan_upgrade(session):
        session.ledger.so_far.mig_layouts[bus(0)] = list(MIXED.values())
        before = session.ledger.mark()
        assert GresComponent().plan_upgrade(session, None, None, None) == {} and session.ledger.mark() == before

    node.slurm_conf("gpu:h100:2")
    assert node.run((GRES[0], plan_upgrade), dry=True).notes == []  # it is off
    node.run(GRES)
    (warning,) = node.run((GRES[0], plan_upgrade), dry=True).notes
    assert f"needs Gres=gpu:{MODEL}_3g.40gb:1,gpu:{MODEL}_1g.10gb:2,gpu:h100:1," in warning

    node.write("/usr/lib/systemd/system/slurmd.service")
    node.split(0, MIXED)
    with pytest.raises(Refusal, match="needs Gres="):
        node.run(GRES, step="follow", starts_slurmd=True)
    assert len(node.lines()) == 5 and starts(node) is None
    node.slurm_conf(SPLIT)
    assert node.run(GRES, step="follow", starts_slurmd=True).gres == SPLIT
    assert "Type=1g.10gb " in node.text() and starts(node) == 1
    assert steps(node) == []


def test_a_layout_that_cannot_be_known_yet_is_no_disagreement(node):
    def plan(session):
        session.ledger.so_far.mig_is_unknown = True
        PLAN[1](session)

    node.slurm_conf(SPLIT)
    (step,) = node.run((PLAN[0], plan), dry=True, manage=[], slurm_gres={"state": "present"}).steps["gres"]
    assert node.run(GRES, dry=True, predicted=step["predicted"]).changes == [f"write {PATH}"]


def hand_over(node, head, **options):
    """The role's tasks. slurmctld's part is to copy its files."""
    handed = json.loads(json.dumps(node.run(GRES, **options).handed))
    handed = head.run(GRES, step="write", handed=handed).handed
    if head.run(GRES, step="publish").changes:
        shutil.copytree(head.path("/etc/slurm"), node.path("/run/slurm/conf"), dirs_exist_ok=True)
    return node.run(GRES, step="restart", handed=handed)


def test_a_configless_node_has_its_lines_written_on_the_controller(new_node):
    node, head = new_node(), new_node("head")
    head.slurm_conf("gpu:h100:2", SHAPE, "SlurmctldParameters=enable_configless", nodes="gpu01")
    head.write(PATH, "Name=mps Count=1\n")
    before = head.files()
    node.put({"/proc/9/comm": "slurmd", "/proc/9/cmdline": "slurmd\0--conf-server\0head\0-N\0gpu01\0"})
    node.write("/proc/9/status", "Uid:\t0\t0\t0\t0\n")
    node.start_slurmd()
    assert steps(node, host="head")
    assert hand_over(node, head, host="head").gres == "gpu:h100:2"
    assert "NodeName=gpu01 Name=gpu Type=h100 File=/dev/nvidia1 Cores=4-7" in head.lines()
    assert (head.reconfigures, starts(node), node.path(PATH).exists(), steps(node, host="head")) == (1, 2, False, [])

    node.split(0, MIXED)
    with pytest.raises(Refusal, match="needs Gres="):
        hand_over(node, head, step="follow")
    assert (len(head.lines()), head.reconfigures) == (6, 1)
    head.write(SLURM_CONF, head.text(SLURM_CONF).replace("gpu:h100:2", SPLIT))
    assert hand_over(node, head, step="follow").gres == SPLIT and (head.reconfigures, starts(node)) == (2, 3)

    hand_over(node, head, state="absent")
    assert head.files().keys() == before.keys() and head.text() == "Name=mps Count=1\n"
    assert not node.path("/var/lib/gpufleet").exists()


def drift(node, **options):
    machine = ScratchMachine(node)
    survey = survey_host(machine, ["devices"])
    facts = {"gpus": [vars(gpu) for gpu in survey.gpus], "record": read_record_facts(machine, Host(survey.system))}
    found = GresComponent().drift({"state": "present", "node_name": None, **options}, facts, None)
    return [row.message for row in (*record_drift(facts["record"]), *found)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda node: node.split(0, {2: "4g.40gb", 7: "1g.10gb", 8: "1g.10gb"}), "another MIG layout"),
        (lambda node: node.write(PATH, node.text().replace("0-3", "0-1")), "were edited"),
        (lambda node: node.take([PATH]), "are missing"),
        (lambda node: node.slurm_conf("gpu:h100:2"), f"which are Gres={SPLIT}"),
    ],
)
def test_drift(node, change, message):
    node.split(0, MIXED)
    node.slurm_conf(SPLIT)
    assert "has not been written" in drift(node)[0] and drift(node, state="absent") == []
    node.run(GRES)
    assert drift(node) == [] and "is absent" in drift(node, state="absent")[0]
    change(node)
    (found,) = drift(node)
    assert message in found
