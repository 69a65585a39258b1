"""Our lines among those of the site and of other nodes."""

import os
import random
import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.slurm.slurm_conf import SlurmConf
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.slurm.syntax import compress, expand, split_lines
from ansible_collections.gpufleet.nvidia.plugins.module_utils._slurm.gres_file import GresFile

from tests.unit.installers.conftest import UNINSTALL
from tests.unit.installers.scratch_host import ScratchMachine, ScratchShell

from .nodes import GRES, MIXED, PATH, SLURM_CONF

OTHERS = "# ours\nName=mps Count=200\nNodeName=gpu[01-04] Name=nic File=/dev/infiniband/uverbs0\n"
SITES = {
    "none": None,
    "other resources": OTHERS,
    "for all nodes": f"Name=gpu Type=h100 File=/dev/nvidia[0-1] # both\n{OTHERS}",
    "a range": f"{OTHERS}NodeName=gpu[01-04] Name=gpu Type=h100 File=/dev/nvidia[0-1]\n",
    "a line each": "".join(f"NodeName=gpu0{n} Name=gpu Type=h100 File=/dev/nvidia[0-1]\n" for n in (2, 1, 3)),
    "detected": "AutoDetect=nvml\nNodeName=gpu01,gpu02 AutoDetect=nvml\n",
    "as typed": '# caf\udce9\r\n  nodename = "gpu[01-02]"  NAME=GPU type=h100 file=/dev/nvidia[0,1]\r\n',
}


def lines_for(text, name):
    """What that node's slurmd reads."""
    rows = [line.values for line in split_lines(text) if line.values]
    own = [row for row in rows if name in expand(row.pop("nodename", name))]
    return sorted(sorted(row.items()) for row in own)


@pytest.mark.parametrize("removal", [(GRES, {"state": "absent"}), (UNINSTALL, {})], ids=["absent", "uninstall"])
@pytest.mark.parametrize("site", SITES.values(), ids=SITES)
def test_other_nodes_and_resources_keep_their_lines_and_removal_restores_the_file(node, site, removal):
    node.slurm_conf("gpu:h100:2,mps:200", nodes="gpu[01-04]")
    if site:
        node.write(PATH, site.encode("utf-8", "surrogateescape"))
    before = node.files()
    node.converge(GRES)
    own = [dict(row) for row in lines_for(node.text(), "gpu01")]
    assert [row["file"] for row in own if row.get("name", "").lower() == "gpu"] == ["/dev/nvidia0", "/dev/nvidia1"]
    assert (OTHERS in node.text()) == (OTHERS in (site or ""))
    for other in ("gpu02", "gpu03", "gpu04"):
        assert lines_for(node.text(), other) == lines_for(site or "", other)

    node.converge(removal[0], **removal[1])
    assert node.files() == before


@pytest.mark.parametrize("seed", range(40))
def test_nodes_come_and_go_in_any_order(tmp_path, seed):
    chance, names = random.Random(seed), [f"gpu{number:02}" for number in range(8, 13)]
    conf = SlurmConf("", True, {}, {name: {"gres": "gpu:2"} for name in names}, {})
    some = chance.sample(names, 3)
    site = chance.choice(
        [
            "Name=gpu File=/dev/nvidia0\nName=gpu \\\n  File=/dev/nvidia1\nName=mps Count=9",
            f"NodeName={compress(some)} Name=gpu File=/dev/nvidia0\nNodeName=gpu[08-12] Name=gpu File=/dev/nvidia1\n",
            "".join(f"NodeName={name} Name=gpu File=/dev/nvidia0\n" for name in some),
        ]
    )
    (path := tmp_path / "gres.conf").write_text(site)
    ours = set()
    for name in chance.choices(names, k=25):
        file, line = GresFile(Machine(), str(path), name, conf), f"NodeName={name} Name=gpu File=/dev/nvidia7"
        path.write_text(file.without_block() if name in ours else file.with_block([line]))
        ours ^= {name}
        for other in names:
            rest = [row for row in lines_for(site, other) if other not in ours or ("name", "gpu") not in row]
            assert lines_for(path.read_text(), other) == sorted(rest + lines_for(line, name) * (other in ours))


@pytest.mark.parametrize("seed", range(30))
def test_host_lists_survive(seed):
    chance = random.Random(seed)
    forms = ["gpu{}", "gpu{:02}", "gpu{:03}", "r1n{}", "n{}-ib", "login"]
    names = {chance.choice(forms).format(chance.randrange(14)) for _ in range(30)}
    assert sorted(expand(compress(names))) == sorted(names)


def test_host_lists_as_slurm_reads_them():
    assert expand("r[1-2]n[09-10],a[8-10,3],b") == "r1n09 r1n10 r2n09 r2n10 a8 a9 a10 a3 b".split()  # noqa: SIM905
    for bad in ("a[1-999999999]", "a[3-1]", "a[1-2", "a[]", "a[0-999][0-999][0-999]"):
        with pytest.raises(Refusal, match="damaged"):
            expand(bad)


def test_nodes_that_write_one_file_at_once_lose_nothing(new_node, tmp_path, monkeypatch):
    monkeypatch.setattr(ScratchMachine, "resolve", lambda _, path: path)  # as for a mount
    nodes, children = [new_node(f"gpu{number}") for number in range(6)], []
    (shared := tmp_path / "shared").mkdir()
    (shared / "gres.conf").write_text("NodeName=gpu[0-5] Name=gpu File=/dev/nvidia[0-1]\n")
    monkeypatch.setattr(ScratchShell, "lock_timeout", property(lambda _: 60, lambda *_: None), raising=False)
    for node in nodes:
        node.path("/etc/slurm").symlink_to(shared)
    for node in nodes:
        if not (child := os.fork()):
            try:
                os._exit(not node.run(GRES).changes)
            finally:
                os._exit(2)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 6
    text = (shared / "gres.conf").read_text()
    assert [len(lines_for(text, node.name)) for node in nodes] == [3] * 6 and os.listdir(shared) == ["gres.conf"]


def test_includes_are_followed_in_both_files(node):
    node.write(SLURM_CONF, "ClusterName=Lab\nGresTypes=gpu\ninclude %c/nodes.conf\nInclude slurm.conf\n")
    node.write("/etc/slurm/lab/nodes.conf", "NodeName=DEFAULT Gres=gpu:big:2\nNodeName=gpu[01-02] \\\n CPUs=16\n")
    node.write(PATH, "Include /etc/gpus.conf\n")
    node.write("/etc/gpus.conf", "NodeName=gpu01 Name=gpu Type=big File=/dev/nvidia[0-1] Flags=nvidia_gpu_env\n")
    node.add_nvml()  # which would not know the name `big`
    assert node.converge(GRES).gres == "gpu:big:2" and node.text() == "Include /etc/gpus.conf\n"
    assert node.lines("/etc/gpus.conf")[1] == "Name=gpu Type=big File=/dev/nvidia0 Flags=nvidia_gpu_env"


def test_the_node_is_found_by_its_host_name(node):
    node.take(["/etc/default/slurmd"])
    node.slurm_conf("gpu:2", f"NodeHostname=other,{os.uname().nodename.partition('.')[0]}", nodes="n[1-2]")
    assert node.run(GRES).node_name == "n2"


@pytest.mark.parametrize(
    ("nodes", "hosts", "name"),
    [
        ("n[1-2]", "NodeHostname=HOSTx.example.org,HOST.example.org", "n2"),
        ("HOST.example.org", "", "HOST.example.org"),
        ("localhost", "", "localhost"),
        ("n[1-3]", "NodeHostname=localhost,HOST.example.org,HOST", "n3"),
    ],
)
def test_the_node_is_found_by_the_other_names_that_slurmd_tries(node, nodes, hosts, name):
    nodes, hosts, name = (text.replace("HOST", os.uname().nodename.partition(".")[0]) for text in (nodes, hosts, name))
    node.take(["/etc/default/slurmd"])
    node.slurm_conf("gpu:2", hosts, nodes=nodes)
    result = node.run(GRES)
    assert (result.node_name, result.notes) == (name, [])


def test_a_dynamic_node_has_its_gres_among_slurmds_options(node):
    node.write("/etc/default/slurmd", """SLURMD_OPTIONS="-Z -N gpu01 --conf 'Gres=gpu:h100:2 Feature=a'"\n""")
    node.slurm_conf("", nodes="another")
    result = node.converge(GRES)
    assert (result.gres, result.notes) == ("gpu:h100:2", [])


def test_an_edit_stays_until_the_gpus_change_and_then_in_a_copy(node):
    node.slurm_conf("gpu:2")
    node.run(GRES)
    node.write(PATH, edited := re.sub(r".*nvidia1.*\n", "", node.text()))
    with pytest.raises(Refusal, match="needs Gres=gpu:1,"):
        node.run(GRES)
    node.slurm_conf("gpu:1")
    assert node.run(GRES).changes == [] and node.text() == edited

    node.split(0, MIXED)
    node.slurm_conf("gpu:4")
    assert f"{PATH}.gpufleet.save" in node.converge(GRES).notes[-1]
    assert node.text(f"{PATH}.gpufleet.save") == edited and len(node.lines()) == 5


def test_edited_lines_outlast_a_removal_and_deleted_ones_come_back(node):
    node.run(GRES)
    written = node.text()
    node.write(PATH, "".join(re.findall(r"#.*\n", written)))
    node.run(GRES)
    assert node.text() == written
    node.write(PATH, edited := written.replace("0-3", "0-1"))
    assert "so they stay" in node.run(GRES, state="absent").notes[0] and node.text() == edited


def test_lines_move_with_the_path(node):
    node.run(GRES)
    node.converge(GRES, path="/opt/slurm/etc")  # a folder that is not there yet
    assert node.lines() == [] and len(node.lines("/opt/slurm/etc/gres.conf")) == 3


def test_the_lines_of_an_earlier_name_go_unless_slurm_has_such_a_node(node):
    node.slurm_conf("gpu:2", nodes="gpu[01-02]")
    for name in ("typo", "gpu01", "gpu02"):
        node.run(GRES, node_name=name)
    assert re.findall(r"BEGIN \S+ (\S+)", node.text()) == ["gpu01", "gpu02"]


def test_a_gpu_that_the_site_leaves_out_stays_out_until_slurm_conf_has_it(node):
    node.add_nvml()
    node.write(PATH, "Name=gpu Type=h100 File=/dev/nvidia1\n")
    node.slurm_conf("gpu:h100:1")
    node.converge(GRES)
    assert node.lines() == ["AutoDetect=off", "Name=gpu Type=h100 File=/dev/nvidia1 Cores=4-7"]
    node.slurm_conf("gpu:h100:2")
    assert node.converge(GRES).gres == "gpu:h100:2"


def test_flags_stay_with_their_gpu(node):
    node.add_nvml()
    node.slurm_conf("gpu:2", "")
    node.write(PATH, "Name=gpu File=/dev/nvidia0\nName=gpu File=/dev/nvidia1 Flags=no_gpu_env\n")
    node.converge(GRES)
    assert node.lines()[1:] == ["Name=gpu File=/dev/nvidia0", "Name=gpu File=/dev/nvidia1 Flags=no_gpu_env"]


def test_a_share_of_a_gpu_that_is_split_gets_a_warning(node):
    node.split(0, MIXED)
    node.slurm_conf("gpu:4,mps:100")
    node.write(PATH, "Name=mps Count=100 File=/dev/nvidia0\n")
    assert node.run(GRES).notes == ["gres.conf shares /dev/nvidia0 as mps, and gpu01 offers no such GPU."]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {"path": "gres.conf"}, "absolute"),
        ({}, {"path": SLURM_CONF}, "stays the site's"),
        ({}, {"node_name": "gpu[01-02]"}, "one node"),
        ({}, {"node_name": "a\nName=gpu"}, "one node"),
        ({PATH: "# BEGIN gpufleet.nvidia gpu01 0\nName=mps Count=1\n"}, {}, "not one pair"),
        ({PATH: "Name=gpu File=/dev/dri/renderD128\n"}, {}, "another vendor"),
        ({PATH: "NodeName=gpu01 AutoDetect=nvml Name=mps Count=1\n"}, {}, "another resource"),
        ({PATH: "Include b\nName=gpu File=/dev/nvidia0\n", "/etc/slurm/b": "Name=gpu File=/dev/nvidia1"}, {}, "Both"),
        ({"/etc/default/slurmd": "SLURMD_OPTIONS=--conf-server=head"}, {}, "Set slurm_gres_host"),
        ({"/run/slurm/conf/slurm.conf": ""}, {}, "Set slurm_gres_host"),
    ],
)
def test_bad_input_changes_nothing(node, files, options, message):
    node.put(files)
    before = node.files()
    with pytest.raises(Refusal, match=message):
        node.run(GRES, **options)
    assert node.files() == before
