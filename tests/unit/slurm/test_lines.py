"""What a node's lines say: devices, types, cores and links."""

import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

from .nodes import GRES, MIXED, MODEL, PATH, SHAPE, SLURM_CONF


def values(node, key):
    return re.findall(rf"\b{key}=(\S+)", "\n".join(node.lines()))


def test_files_go_by_minor_number_and_cores_by_slurms_numbering(new_node):
    node = new_node(minors=(1, 0))
    node.slurm_conf("gpu:h100:2,mps:200")
    result = node.converge(GRES)
    assert node.lines() == [
        "AutoDetect=off",
        "Name=gpu Type=h100 File=/dev/nvidia1 Cores=0-3",
        "Name=gpu Type=h100 File=/dev/nvidia0 Cores=4-7",
    ]
    assert (result.gres, result.node_name, result.notes) == ("gpu:h100:2,mps:200", "gpu01", [])


def test_mig_beside_a_whole_gpu_and_the_value_for_a_slurm_conf_without_gpus(new_node):
    node = new_node(minors=(3, 2))
    node.split(1, {1: "4g.40gb", 7: "1g.10gb", 8: "1g.10gb"})
    node.slurm_conf("")
    result = node.converge(GRES)
    assert result.gres == f"gpu:{MODEL}:1,gpu:{MODEL}_4g.40gb:1,gpu:{MODEL}_1g.10gb:2"
    assert f"needs Gres={result.gres}," in result.notes[0] and f"Gres={result.gres}\n" in node.text()
    caps = "/dev/nvidia-caps/nvidia-cap"
    # A real slurmd has named a 1g.10gb of minor 2 so, with the file nvidia-cap336.
    assert node.lines()[3] == f"Name=gpu Type={MODEL}_1g.10gb MultipleFiles=/dev/nvidia2,{caps}336,{caps}337 Cores=4-7"
    assert values(node, "File") == ["/dev/nvidia3"]


def test_an_instance_is_named_as_slurm_names_it(node):
    node.model = "NVIDIA A100-SXM4-40GB"
    node.split(0, {2: "3g.20gb"})
    assert node.run(GRES).gres == "gpu:nvidia_a100_3g.20gb:1,gpu:nvidia_a100-sxm4-40gb:1"


@pytest.mark.parametrize(
    ("gres", "types"),
    [
        ("gpu:3g.40gb:1,gpu:1g.10gb:2,gpu:h100:1", ["3g.40gb", "1g.10gb", "1g.10gb", "h100"]),
        ("gpu:H100_80GB_HBM3,gpu:hbm3_3g.40gb,gpu:1G.10GB:2", ["hbm3_3g.40gb", "1G.10GB", "1G.10GB", "H100_80GB_HBM3"]),
        ("gpu:h100:4", ["h100"] * 4),
        ("gpu:4", []),
    ],
)
def test_the_types_of_slurm_conf_are_taken(node, gres, types):
    node.split(0, MIXED)
    node.slurm_conf(gres)
    assert node.converge(GRES).notes == [] and values(node, "Type") == types


@pytest.mark.parametrize(
    ("gres", "needed"),
    [
        ("gpu:h100:2", f"gpu:{MODEL}_3g.40gb:1,gpu:{MODEL}_1g.10gb:2,gpu:h100:1"),
        ("gpu:1g.10gb:3,gpu:h100:1,shard:8", f"gpu:{MODEL}_3g.40gb:1,gpu:1g.10gb:2,gpu:h100:1,shard:8"),
        ("gpu:a100:4", f"gpu:{MODEL}_3g.40gb:1,gpu:{MODEL}_1g.10gb:2,gpu:{MODEL}:1"),
        ("gpu:2", "gpu:4"),
    ],
)
def test_a_slurm_conf_with_other_gpus_is_refused_with_a_value_that_works(node, gres, needed):
    node.split(0, MIXED)
    node.slurm_conf(gres)
    before = node.files()
    with pytest.raises(Refusal, match=re.escape(f"gpu01 needs Gres={needed}, and {SLURM_CONF} has Gres={gres}.")):
        node.run(GRES)
    assert node.files() == before
    node.slurm_conf(needed)
    assert node.converge(GRES).gres == needed


def test_gres_types_must_name_gpu(node):
    node.write(SLURM_CONF, "NodeName=gpu01 Gres=gpu:2\n")
    with pytest.raises(Refusal, match="GresTypes"):
        node.run(GRES)


@pytest.mark.parametrize(
    ("shape", "cores"),
    [
        ("Boards=1 SocketsPerBoard=2 CoresPerSocket=4 ThreadsPerCore=2 CPUs=16", ["0-3", "4-7"]),
        ("CPUs=16 CoresPerSocket=4 ThreadsPerCore=2", ["0-3", "4-7"]),
        ("Sockets=1 CoresPerSocket=8", ["0-7", "0-7"]),
        ("CPUs=16", []),  # sixteen sockets of one core
        ("Sockets=4 CoresPerSocket=2", []),  # each GPU is near two
        ("", []),
    ],
)
def test_cores_are_one_socket_of_slurm_conf_or_left_out(node, shape, cores):
    node.slurm_conf("gpu:2", shape)
    node.run(GRES)
    assert values(node, "Cores") == cores


@pytest.mark.parametrize(
    ("more", "shape", "cores"),
    [
        ("", SHAPE, ["0-3", "4-7"]),
        ("SlurmdParameters=numa_node_as_socket", "Sockets=4 CoresPerSocket=2 ThreadsPerCore=2", ["2-3", "4-5"]),
        ("SlurmdParameters=config_overrides,NUMA_node_as_socket", None, ["2-3", "4-5"]),
    ],
)
def test_a_numa_node_that_is_part_of_a_socket(node, more, shape, cores):
    """Sub-NUMA clustering, in which the kernel's numbers take turns among all four nodes."""
    for number in range(4):
        node.write(f"/sys/devices/system/node/node{number}/cpulist", ",".join(map(str, range(number, 16, 4))))
    node.near(0, range(2, 16, 4))
    node.near(1, range(1, 16, 4))
    node.slurm_conf("gpu:2", shape, more, nodes=None if shape else "another")
    node.run(GRES)
    assert values(node, "Cores") == cores


def test_links_are_given_only_among_whole_gpus(new_node):
    node = new_node(minors=(2, 0, 1))
    node.nvlinks = 18
    node.run(GRES)
    assert values(node, "Links") == ["-1,18,18", "18,-1,18", "18,18,-1"]
    node.split(2, MIXED)
    node.run(GRES)
    assert values(node, "Links") == []


def test_slurm_detects_the_gpus_where_it_can(node):
    node.add_nvml()
    node.split(0, MIXED)
    node.slurm_conf("gpu:3g.40gb:1,gpu:1g.10gb:2,gpu:h100:1")
    node.converge(GRES)
    assert node.lines() == ["AutoDetect=nvml"]


@pytest.mark.parametrize(
    ("version", "spoil", "detects"),
    [
        ("24.11.5", lambda node: None, True),
        ("24.05.8", lambda node: None, False),  # it opens only libnvidia-ml.so
        ("24.11.5", lambda node: node.slurm_conf("gpu:2", more="PluginDir=/opt/slurm/lib"), False),
        ("24.11.5", lambda node: node.slurm_conf("gpu:2", f"{SHAPE} State=CLOUD"), False),
        ("24.11.5", lambda node: node.near(0, [0, 2, 8, 10]), False),  # half a socket
        ("24.11.5", lambda node: node.write(PATH, "AutoDetect=off\n"), False),
        ("24.11.5", lambda node: node.write(PATH, "AutoDetect=nvidia\n"), True),
    ],
)
def test_it_does_not_where_that_would_fail(node, version, spoil, detects):
    node.add_nvml("libnvidia-ml.so.1.keep")
    node.slurm_version = version
    node.slurm_conf("gpu:2")
    spoil(node)
    node.converge(GRES)
    assert ("AutoDetect=nvml" in node.lines(), len(values(node, "File"))) == (detects, 0 if detects else 2)


def test_it_does_not_where_an_instance_would_get_the_type_of_a_whole_gpu(node):
    node.add_nvml()
    node.split(0, MIXED)
    node.slurm_conf(f"gpu:3g.40gb:1,gpu:1g.10gb:2,gpu:{MODEL}:1")
    node.run(GRES)
    assert values(node, "Type") == ["3g.40gb", "1g.10gb", "1g.10gb", MODEL]


def test_instances_without_a_cgroup_get_a_warning(node):
    node.split(0, MIXED)
    node.slurm_conf("gpu:4")
    node.write("/etc/slurm/cgroup.conf", "#ConstrainDevices=yes\n")
    assert "ConstrainDevices=yes" in node.run(GRES).notes[0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda node: setattr(node, "lost", 1), "GPU 0000:2a:00.0 does not answer"),
        (lambda node: node.write("/proc/driver/nvidia-caps/mig-minors"), "do not describe a MIG instance"),
        (lambda node: node.take(["/dev/nvidia-caps/nvidia-cap22"]), "nvidia-cap22 is missing"),
        (lambda node: [node.split(gpu, {}) for gpu in (0, 1)], "nothing for Slurm to schedule"),
    ],
)
def test_a_fault_leaves_the_file_as_it_is(node, spoil, message):
    node.split(0, MIXED)
    node.run(GRES)
    before = node.text()
    spoil(node)
    with pytest.raises(Refusal, match=message):
        node.run(GRES)
    assert node.text() == before


def test_it_waits_for_a_pending_mig_mode(node):
    node.modes = "Disabled, Enabled\nDisabled, Disabled\n"
    node.slurm_conf("gpu:1g.10gb:7,gpu:h100:1")
    result = node.run(GRES)
    assert result.changes == [] and "a reset or a reboot" in result.notes[0]
