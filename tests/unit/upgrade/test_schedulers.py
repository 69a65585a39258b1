"""What is read from scontrol and kubectl. tests/integration/upgrade runs the real ones."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.upgrade import SCHEDULER_NODE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import holders, prepare
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.policy import Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.schedulers import scheduler
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.schedulers.kubernetes import is_ours
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.schedulers.pods import JOB, Drain
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.schedulers.slurm import SlurmNode, parse_node
from ansible_collections.gpufleet.nvidia.plugins.modules import scheduler_node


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
    assert [job["metadata"]["name"] for job in Drain().having(JOB, pods)] == ["Job", "PyTorchJob", "bare"]


@pytest.mark.parametrize(
    ("toleration", "leaves"),
    [
        ({"operator": "Exists"}, False),
        ({"key": "gpufleet.nvidia/upgrade", "effect": "NoExecute"}, False),
        ({"key": "gpufleet.nvidia/upgrade", "value": "other"}, True),
        ({"operator": "Exists", "effect": "NoSchedule"}, True),
        ({"operator": "Exists", "key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}, True),
        ({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}, True),
    ],
)
def test_data_is_lost_where_the_taint_ends_the_pod(toleration, leaves):
    metadata = {"namespace": "n", "name": "logs", "ownerReferences": [{"kind": "DaemonSet", "controller": True}]}
    pod = {"metadata": metadata, "spec": {"tolerations": [toleration], "volumes": [{"emptyDir": {}}]}}
    with pytest.raises(Refusal, match="n/logs") if leaves else nullcontext():
        Drain(evict_daemonsets=True).require_no_loss([pod])


def running(root, *processes):
    for pid, (name, cgroup) in enumerate(processes, start=5000000):
        folder = root / f"proc/{pid}"
        (folder / "fd").mkdir(parents=True)
        (folder / "fd/3").symlink_to("/dev/nvidiactl")
        (folder / "comm").write_text(f"{name}\n")
        (folder / "cgroup").write_text(f"0::{cgroup}\n")
    return Machine(str(root))


def test_any_pod_with_a_gpu_open_is_known_by_its_cgroup(tmp_path):
    first, second, static = "1a2ccb08-ab75-11e8-be16-6c0b840b6709", "2a2ccb08-ab75-11e8-be16-6c0b840b6709", "3" * 32
    sliced = f"kubepods-burstable.slice/kubepods-burstable-pod{first.replace('-', '_')}.slice"
    machine = running(
        tmp_path,
        ("nvidia-gpu-devi", f"/kubepods.slice/{sliced}/cri-containerd-{'a' * 64}.scope"),
        ("agent", f"/kubepods/besteffort/pod{second}/{'b' * 64}"),
        ("agent", f"/kubepods/pod{static}/{'c' * 64}"),
        ("python", f"/machine.slice/libpod-{'d' * 64}.scope"),
    )
    assert holders.daemonset_holders(machine) == [5000000]
    assert holders.gpu_pods(machine) == [first, second, static]


@pytest.mark.parametrize("name", ["kubelet", "kubelite", "k3s-server"])
def test_a_node_with_a_kubelet_needs_a_scheduler(tmp_path, name):
    machine = running(tmp_path, (name, "/system.slice"))
    with pytest.raises(Refusal, match="gpufleet_upgrade_scheduler: kubernetes"):
        prepare.scheduler_of(machine, Policy(run={}))


def test_a_command_that_hangs_has_failed():
    status, _, error = scheduler.Tool(["sleep"], seconds=0).attempt("999")
    assert status and "no answer" in error


class Scontrol:
    """Answers with one state until RESUME, and with another after it."""

    def __init__(self, *states):
        self.states, self.resumed = states, False

    def ask(self, verb, *_):
        self.resumed |= verb == "update"
        state, _, reason = self.states[self.resumed].partition(" ")
        return f"NodeName=a\n State={state}\n" + (f" Reason={reason}\n" if reason else "")


@pytest.mark.parametrize(
    ("states", "was_in_service", "resumed", "refused"),
    [
        (("IDLE+DRAIN gres/gpu count reported lower than configured", "IDLE"), True, True, None),
        (("IDLE+DRAIN gres/gpu count reported lower than configured",), False, False, None),
        (("IDLE+DRAIN bad DIMM",), True, False, None),
        (("IDLE+DRAIN+INVALID_REG gres/gpu count reported lower",), True, False, "INVALID_REG"),
        (("DOWN+DRAIN+NOT_RESPONDING gpufleet upgrade",), True, False, "NOT_RESPONDING"),
        (("IDLE+DRAIN+REBOOT_REQUESTED gpufleet upgrade",), True, False, "REBOOT_REQUESTED"),
        (("IDLE+DRAIN gpufleet upgrade", "DOWN Node unexpectedly rebooted"), True, True, "unexpectedly"),
    ],
)
def test_a_slurm_node_that_we_took_out_is_back_or_has_failed(states, was_in_service, resumed, refused):
    tool = Scontrol(*states)
    if refused:
        with pytest.raises(Refusal, match=refused):
            SlurmNode(tool, "a").put_back(was_in_service, deadline=0)
    else:
        assert SlurmNode(tool, "a").put_back(was_in_service, deadline=0) == resumed
    assert tool.resumed == resumed


def test_a_reboot_that_slurm_has_pending_is_refused():
    with pytest.raises(Refusal, match="REBOOT_REQUESTED"):
        SlurmNode(Scontrol("MIXED+DRAIN+REBOOT_REQUESTED Reboot ASAP"), "a").require_steady()


def kubernetes_options(command):
    defaults = {name: row.default for name, row in SCHEDULER_NODE.items()}
    return {**defaults, "name": "a", "command": command, "scheduler": "kubernetes"}


def test_the_command_is_kept_out_of_the_result():
    params = kubernetes_options("kubectl --token=secret")
    scheduler_node.find_node(SimpleNamespace(params=params))
    assert "secret" not in str(params)


@pytest.mark.parametrize("command", [["k3s", "kubectl"], "k3s kubectl", '["k3s", "kubectl"]', "[k3s,kubectl]"])
def test_the_command_is_a_list_or_a_text(command, monkeypatch):
    monkeypatch.setattr(scheduler_node, "KubernetesNode", lambda tool, *more: tool.command)
    assert scheduler_node.find_node(SimpleNamespace(params=kubernetes_options(command))) == ["k3s", "kubectl"]


@pytest.mark.parametrize(
    ("now", "theirs", "written"),
    [
        ("gres/gpu count reported lower than configured (0 < 7)", "bad DIMM", ["Reason=bad DIMM"]),
        ("bad DIMM", "bad DIMM", []),
        ("bad DIMM and fan", "bad DIMM", []),
        ("gres/gpu count too low (6 < 7)", "", []),
    ],
)
def test_someone_s_reason_that_slurm_overwrote_during_the_switch_comes_back(now, theirs, written):
    calls = []

    def ask(verb, *words):
        calls.extend(words[1:] if verb == "update" else ())
        return f"NodeName=a\n State=IDLE+DRAIN\n Reason={now}\n"

    SlurmNode(SimpleNamespace(ask=ask), "a", theirs).put_back(False, deadline=0)
    assert calls == written


@pytest.mark.parametrize(("more", "refused"), [([], False), ([{"name": "data", "emptyDir": {}}], True)])
def test_the_device_plugin_s_copy_of_its_config_map_is_no_data(more, refused):
    mounts = [{"name": "available-configs"}, {"name": "config"}]
    volumes = [{"name": "available-configs", "configMap": {}}, {"name": "config", "emptyDir": {}}, *more]
    spec = {"initContainers": [{"command": ["config-manager"], "volumeMounts": mounts}], "volumes": volumes}
    metadata = {"namespace": "n", "name": "plugin", "ownerReferences": [{"kind": "DaemonSet", "controller": True}]}
    with pytest.raises(Refusal, match="n/plugin") if refused else nullcontext():
        Drain(evict_daemonsets=True).require_no_loss([{"metadata": metadata, "spec": spec}])


def test_a_missing_program_beside_the_command_is_named(tmp_path):
    with pytest.raises(Refusal, match="/squeue does not run"):
        scheduler.Tool([f"{tmp_path}/scontrol"]).attempt("-ah", command=[f"{tmp_path}/squeue"])


@pytest.mark.parametrize(
    ("reason", "owners"),
    [
        ("gpufleet upgrade", ["upgrade"]),
        ("gpufleet repair: x", ["repair"]),
        ("gpufleet health: x", ["repair", "health"]),
    ],
)
def test_whose_a_drain_is(reason, owners):
    text = f"NodeName=a\n   State=IDLE+DRAIN\n   Reason={reason}\n"
    assert [owner for owner in scheduler.MARKS if parse_node(text, "a", owner).is_ours] == owners


def test_the_cordon_of_a_repair_is_not_an_upgrades():
    fields = [{"manager": "gpufleet-repair", "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}]
    metadata = {"managedFields": fields, "annotations": {"gpufleet.nvidia/repair": "x", "gpufleet.nvidia/upgrade": "x"}}
    node = {"spec": {"unschedulable": True}, "metadata": metadata}
    assert (is_ours(node, "repair"), is_ours(node, "upgrade")) == (True, False)


@pytest.mark.parametrize(
    ("shown", "agrees"),
    [
        ("gpu:1g.10gb:4(S:0),gpu:H100:1(S:0,1),mps:100", True),
        ("gpu:5", True),
        ("gpu:1g.10gb:2(S:0),gpu:h100:1(S:1)", False),
        ("gpu:2g.20gb:4,gpu:h100:1", False),
        ("(null)", False),
        ("gpu:1g.10gb:4,gpu:h100:1\n   State=IDLE+DRAIN+INVALID_REG", False),
    ],
)
def test_slurmctld_must_have_the_same_gpus(shown, agrees):
    node = SlurmNode(SimpleNamespace(ask=lambda *_: f"NodeName=a\n   Gres={shown}\n   State=IDLE\n"), "a")
    with nullcontext() if agrees else pytest.raises(Refusal, match="Restart slurmctld"):
        node.require_gres("gpu:h100:1,gpu:1g.10gb:4", deadline=0)
