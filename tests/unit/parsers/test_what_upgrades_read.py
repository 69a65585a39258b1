"""What schedulers and nvidia-smi tell an upgrade, its journal, and its batch sizes."""

import json
import random
import time

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu import mig
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import journal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.schedulers import kubernetes, pods, slurm
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.batches import read_budget, read_sizes

from . import damage

SCONTROL = """NodeName=n1 Arch=x86_64
   CPUAlloc={cpus} CPUTot=8
   State={state} ThreadsPerCore=1
   Reason={reason} [root@2026-01-01T00:00:00]
"""
GPU_INSTANCE = "|   {}  MIG 1g.10gb         {}        {}          {}:1     |\n"
COMPUTE_INSTANCE = "|   {}      {}       MIG 1g.10gb          {}         {}          0:1     |\n"
MANAGED = {"manager": "gpufleet-upgrade", "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}
POD = {
    "metadata": {"namespace": "a", "name": "b", "ownerReferences": [{"controller": True, "kind": "ReplicaSet"}]},
    "spec": {"restartPolicy": "Always", "volumes": [{"name": "v"}], "tolerations": [{"key": "k"}]},
    "status": {"phase": "Running"},
}
KUBECTL = {
    "metadata": {"annotations": {"gpufleet.nvidia/allocatable": '{"nvidia.com/gpu": 8}'}, "managedFields": [MANAGED]},
    "spec": {"unschedulable": True, "taints": [{"key": "k"}]},
    "status": {"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"nvidia.com/gpu": "8"}},
    "items": [POD],
}


class Kubectl:
    """Gives one answer, a node and a list of pods at once, to every question."""

    def __init__(self, answer):
        self.ask = lambda *_: answer
        self.attempt = lambda *_, **__: (0, "", "")


def drain(answer):
    node = kubernetes.KubernetesNode(Kubectl(answer), "n1", pods.Drain(evict_daemonsets=True), ["uid"], "boot")
    node.require_steady()
    return node.drained_by_others(), node.take_out("reason"), node.put_back(True, 0), node.empty(time.monotonic())


def some_journal(name="a"):
    versions = {"driver": {"installed_version": "580.95.05", "kernel_modules": "open"}}
    side = journal.Snapshot(versions, {name: "1", "b": None}, [name], [name], {"driver": {}}, {name: None}, "", ["6.8"])
    faults = [journal.CheckId("toolkit", name)]
    baseline = journal.Baseline(faults, True, 8, ["nvidia"], {"0:1a": [[19, 0, [0]]]}, ["u"], [name])
    return journal.Journal(
        side, side, True, True, "slurm", "", "", {name: ["path", "sum"]}, baseline, began=1.5, error=name
    )


def resume(text):
    found = journal.load_journal(text)
    return found.goal.driver, sorted(found.goal.holds), found.began + found.baseline.gpus, found.dumps()


PARSERS = {
    "scontrol": (
        lambda text: slurm.parse_node(text, "n1"),
        damage.text,
        SCONTROL.format(cpus=4, state="MIXED+DRAIN", reason="a"),
    ),
    "kubectl": (drain, damage.stored, json.dumps(KUBECTL)),
    "MIG listings": (
        lambda text: mig.parse_instances(text, text, "0"),
        damage.text,
        GPU_INSTANCE.format(0, 19, 7, 0) + COMPUTE_INSTANCE.format(0, 7, 0, 0),
    ),
    "journal": (resume, damage.stored, some_journal().dumps()),
    "batch sizes": (lambda value: read_sizes(value, 50), damage.value, "1, 10%", [1, "12.5 %"], 0),
    "budget": (lambda value: read_budget(value, 50), damage.value, "10%", 2),
}


@pytest.mark.parametrize("name", PARSERS)
def test_a_value_or_a_refusal(name, monkeypatch):
    monkeypatch.setattr(kubernetes, "_SETTLE_SECONDS", 0)
    damage.require_value_or_refusal(*PARSERS[name], rounds=600)


def test_the_journal_reads_back():
    rng = random.Random(1)
    for _ in range(50):
        written = some_journal("".join(rng.choices(damage.SCRAPS, k=3)))
        written.phase = rng.choice(journal.Phase.ALL)
        assert journal.load_journal(written.dumps()) == written


def test_no_reason_passes_for_a_nodes_state():
    rng = random.Random(2)
    for _ in range(200):
        reason = " ".join(rng.choices(["State=IDLE", "NodeName=n2", "CPUAlloc=4", "[a@b]", "DOWN", "\u574f"], k=3))
        base, flags = (
            rng.choice(["IDLE", "MIXED", "IDLE*"]),
            rng.choice(["", "+DRAIN", "+CLOUD+DRAIN", "+POWERED_DOWN"]),
        )
        found = slurm.parse_node(SCONTROL.format(cpus=0, state=base + flags, reason=reason), "n1")
        assert (found.is_out, found.is_busy, found.reason) == ("DRAIN" in flags, base == "MIXED", reason)


def test_mig_listings_read_back_in_any_order():
    rng = random.Random(3)
    for _ in range(100):
        layouts = {
            gpu: {
                str(name): [rng.choice([19, 14, 9]), start, rng.choices(range(3), k=rng.randrange(3))]
                for start, name in enumerate(rng.sample(range(1, 14), 3))
            }
            for gpu in ("1", "10")
        }
        rows = [(gpu, name, *row) for gpu, layout in layouts.items() for name, row in layout.items()]
        instances = [GPU_INSTANCE.format(gpu, profile, name, start) for gpu, name, profile, start, _ in rows]
        computes = [
            COMPUTE_INSTANCE.format(gpu, name, profile, number)
            for gpu, name, _, _, made in rows
            for number, profile in enumerate(made)
        ]
        listings = ["".join(rng.sample(lines, len(lines))) for lines in (instances, computes)]
        assert {gpu: mig.parse_instances(*listings, gpu) for gpu in layouts} == layouts
