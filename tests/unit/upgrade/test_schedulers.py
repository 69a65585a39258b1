"""What is read from scontrol and kubectl. tests/integration/upgrade runs the real ones."""

from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.kubernetes import is_ours, unfinished_jobs
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.slurm import parse_node
from ansible_collections.gpufleet.nvidia.plugins.modules import scheduler_node


def test_options_are_as_documented():
    documented = yaml.safe_load(scheduler_node.DOCUMENTATION)["options"]
    for option in documented.values():
        del option["description"]
    assert documented == scheduler_node.OPTIONS


@pytest.mark.parametrize("name", ["gpu[1-9]", "a,b", "ALL", "-a", "", "a State=DOWN"])
def test_only_one_node_can_be_named(name):
    with pytest.raises(Refusal, match="not the name of one node"):
        scheduler_node.find_node(SimpleNamespace(params={"name": name, "command": None, "scheduler": "slurm"}))


@pytest.mark.parametrize(
    ("state", "cpus", "reason", "expected"),
    [
        ("IDLE", 0, None, (False, False, False)),
        ("MIXED+DRAIN", 4, "gpufleet upgrade", (True, True, True)),
        ("IDLE+COMPLETING+DRAIN", 0, "gpufleet upgrade: failed: x", (True, True, True)),
        ("DOWN*+DRAIN", 0, "gpufleet upgrade", (True, False, True)),
        ("DOWN+NOT_RESPONDING", 0, "Not responding", (True, False, False)),
        ("IDLE+POWERED_DOWN", 0, None, (False, False, False)),
        ("IDLE+DRAIN", 0, "wait for gpufleet upgrade [ticket 7]", (True, False, False)),
    ],
)
def test_slurm_states(state, cpus, reason, expected):
    text = f"NodeName=a Arch=x86_64\n   CPUAlloc={cpus} CPUTot=8\n   State={state} ThreadsPerCore=1\n"
    found = parse_node(text + (f"   Reason={reason} [root@2026-12-25T08:53:40]\n" if reason else ""), "a")
    assert (found.is_out, found.is_busy, found.is_ours, found.reason) == (*expected, reason or "")


@pytest.mark.parametrize(
    ("annotated", "setters", "ours"),
    [(True, ["gpufleet-upgrade"], True), (True, [], True), (True, ["kubectl"], False), (False, [], False)],
)
def test_a_cordon_is_ours_until_someone_else_sets_it(annotated, setters, ours):
    fields = [{"manager": name, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}} for name in setters]
    metadata = {"managedFields": fields, "annotations": {"gpufleet.nvidia/upgrade": "x"} if annotated else {}}
    assert is_ours({"spec": {"unschedulable": True}, "metadata": metadata}) == ours


def test_pods_whose_work_would_be_lost_are_waited_for():
    def pod(kind, phase="Running"):
        owners = [{"kind": kind, "controller": True}] if kind != "bare" else []
        return {"metadata": {"namespace": "n", "name": kind, "ownerReferences": owners}, "status": {"phase": phase}}

    pods = [*map(pod, ["Job", "PyTorchJob", "bare", "ReplicaSet", "DaemonSet", "Node"]), pod("MPIJob", "Succeeded")]
    assert unfinished_jobs(pods) == ["pod n/Job", "pod n/PyTorchJob", "pod n/bare"]
