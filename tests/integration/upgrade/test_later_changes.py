"""A rollback takes back its own upgrade, and nothing that came later or that something later needs."""

import json

import pytest

from .rollout import JOURNAL, NEW, OLD, Rollout, provisioned, wholly

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("upgrade-later-changes")]

FAILED = 2
RECORD = "/var/lib/gpufleet/installed.json"
BACK = {"gpufleet_upgrade_rollback": True}


@pytest.fixture(scope="module", params=["ubuntu", "rocky"])
def fleet(request, tmp_path_factory):
    hosts = {"node": {"os": request.param, "gpus": ["h100"]}}
    variables = {"cuda_toolkit_version": "12.8", "cudnn_version": "none"}
    with provisioned("later", tmp_path_factory.mktemp("later"), hosts, **variables) as fleet:
        yield fleet


def as_an_earlier_release_wrote_it(node):
    journal = json.loads(node.run(f"cat {JOURNAL}").stdout)
    journal.pop("reached", None)
    journal["baseline"].pop("settings", None)
    node.write(JOURNAL, json.dumps(journal))


@pytest.mark.parametrize(("journal", "toolkit", "value"), [("new", "12.9", 0), ("old", "12.6", 1)])
def test_a_later_toolkit_parameter_and_edit_stay(fleet, journal, toolkit, value):
    node = fleet.lab.hosts["node"]
    Rollout(fleet, "node", nvidia_driver_version=NEW).ends(node="upgraded")
    if journal == "old":
        as_an_earlier_release_wrote_it(node)
    later = {"module_parameters": {"NVreg_EnableMSI": value, "NVreg_EnablePCIeGen3": 1}}
    fleet.ensure(node, "nvidia_driver", **later)
    fleet.ensure(node, "cuda_toolkit", version=toolkit, default=True)
    node.run(f"echo '# {journal}' >>/etc/modprobe.d/gpufleet-nouveau.conf")

    Rollout(fleet, "node", **BACK).ends(node="rolled back")
    assert wholly(node) == OLD
    assert f"EnableMSI: {value}\nEnablePCIeGen3: 1" in node.run("cat /proc/driver/nvidia/params").stdout
    assert node.run("readlink -f /usr/local/cuda").stdout == f"/usr/local/cuda-{toolkit}\n"
    assert node.run("tail -1 /etc/modprobe.d/gpufleet-nouveau.conf").stdout == f"# {journal}\n"
    record = json.loads(node.run(f"cat {RECORD}").stdout)["components"]
    assert "/etc/modprobe.d/zz-gpufleet-nvidia.conf" in record["driver"]["files"]
    assert (record["driver"]["wanted"]["version"], bool(record[f"cuda-{toolkit}"]["roots"])) == (OLD, True)
    assert not fleet.facts(node)["driver"]["reboot_required"]


def test_a_later_toolkit_that_needs_the_new_driver_stops_the_rollback(fleet):
    node = fleet.lab.hosts["node"]
    fleet.ensure(node, "nvidia_driver", version="570", allow_replace=True)
    Rollout(fleet, "node", nvidia_driver_version=OLD).ends(node="upgraded")
    fleet.ensure(node, "cuda_toolkit", version="13.0")
    before = node.snapshot()
    for flags in (["--check"], []):
        run = Rollout(fleet, "node", *flags, **BACK).ends(FAILED, node="refused")
        assert "/usr/local/cuda-13.0" in run.closing
    assert node.snapshot() == before
