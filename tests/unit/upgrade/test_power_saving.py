"""Slurm's power saving, for all nodes or for a partition. tests/integration/upgrade asks a real Slurm 22.05."""

from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.schedulers.slurm import SlurmNode


def refusal(everywhere, partitions, file="/nowhere", more=""):
    """`partitions` has what `scontrol show partition` says of each one that the node is in."""
    answers = {
        ("node", "a"): f"NodeName=a\n AvailableFeatures=ib,h100\n State=IDLE\n Partitions={','.join(partitions)} \n",
        ("config",): f"SLURM_CONF   = {file}\nSuspendProgram   = /bin/off\nSuspendTime   = {everywhere}\n{more}",
        **{("partition", name): f"PartitionName={name}\n   State=UP {text}\n" for name, text in partitions.items()},
    }

    def ask(_, *what):
        return what[1].replace(",", "\n") if what[0] == "hostnames" else answers[what]

    try:
        SlurmNode(SimpleNamespace(ask=ask), "a").require_steady()
    except Refusal as error:
        return str(error)
    return ""


@pytest.mark.parametrize(
    ("everywhere", "times", "refused"),
    [
        ("INFINITE", ["300"], True),
        ("INFINITE", ["GLOBAL", "300"], True),
        ("INFINITE", ["GLOBAL"], False),
        ("INFINITE", ["300", "INFINITE"], False),
        ("600 sec", ["GLOBAL"], True),
        ("600 sec", [], True),
        ("600 sec", ["GLOBAL", "INFINITE"], False),
    ],
)
def test_the_longest_time_of_the_partitions_counts(everywhere, times, refused):
    partitions = {f"p{number}": f"SuspendTimeout=30 SuspendTime={time}" for number, time in enumerate(times)}
    assert ("power saving" in refusal(everywhere, partitions)) == refused


def test_exceptions_hold_for_a_partition_too():
    for exception in ("SuspendExcStates  = DOWN,DRAIN", "SuspendExcParts  = gpu"):
        assert refusal("INFINITE", {"gpu": "SuspendTime=300"}, more=exception) == ""


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("PartitionName=gpu Nodes=a SuspendTime=300", "may switch a off"),
        ("partitionname=gpu Nodes=a \\\n  suspendtime=300", "may switch a off"),
        ("PartitionName=DEFAULT SuspendTime=300\nInclude parts.conf", "may switch a off"),
        ("Include parts.conf\nPartitionName=DEFAULT SuspendTime=300", None),
        ("PartitionName=cloud SuspendTime=300\nPartitionName=gpu SuspendTimeout=9 # SuspendTime=300", None),
        ("PartitionName=DEFAULT SuspendTime=300\nPartitionName=gpu SuspendTime=-1", None),
        ("Include gone.conf\nInclude slurm.conf", "does not show"),
    ],
)
def test_an_older_slurm_tells_only_in_its_file(tmp_path, settings, words):
    (tmp_path / "slurm.conf").write_text(settings + "\n")
    (tmp_path / "parts.conf").write_text("PartitionName=gpu Nodes=a\n")
    found = refusal("INFINITE", {"gpu": ""}, tmp_path / "slurm.conf")
    assert words in found if words else not found


@pytest.mark.parametrize(
    ("members", "spared", "refused"),
    [
        ("Nodes=b,a", "x,kept", False),
        ("Nodes=ALL", "kept", False),
        ("Nodes=b Feature=h100", "kept", False),
        ("Nodes=b Feature=a100", "kept", True),
        ("Nodes=a", "kept:1", True),
        ("Nodes=a", "x", True),
    ],
)
def test_a_node_set_spares_its_nodes(tmp_path, members, spared, refused):
    (tmp_path / "slurm.conf").write_text(f"NodeSet=kept {members}\n")
    for version, expected in {"24.05.1": refused, "23.11.9": True}.items():
        more = f"SLURM_VERSION  = {version}\nSuspendExcNodes  = {spared}"
        assert bool(refusal("INFINITE", {"gpu": "SuspendTime=300"}, tmp_path / "slurm.conf", more)) == expected
