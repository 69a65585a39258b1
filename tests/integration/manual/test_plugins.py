"""The examples that ansible-doc shows are run, with only the web server's folders moved."""

import json

import pytest
import yaml

from tests.integration.install import bundles
from tests.integration.install.fleet import ROOT, cuda_status
from tests.lab import wheels
from tests.lab.engines import add_engines
from tests.lab.schedulers import Slurm

from .props import add_downloads, add_torch
from .reader import Example

pytestmark = pytest.mark.slow
FIRST = ("nvidia_driver", "cuda_toolkit", "cudnn_install", "nvidia_container_toolkit")
LAST = ("nvidia_upgrade", "nvidia_uninstall")
ROLES_FIRST = ("nvidia_driver", "cuda_toolkit", "cudnn", "nvidia_container_toolkit")
ROLES_AFTER = ("nvidia_gpu_health", "nvidia_gpu_settings", "nvidia_dcgm", "slurm_gres", "gpufleet_environments")


def documented(reader, kind):
    """The examples of each plugin of that kind."""
    reader.run(f"ansible-doc -t {kind} --json -l gpufleet.nvidia >names.json")
    names = [name for name in json.loads((reader.folder / "names.json").read_text()) if "._" not in name]
    reader.run(f"ansible-doc -t {kind} --json {' '.join(names)} >docs.json")
    docs = json.loads((reader.folder / "docs.json").read_text())
    return {
        name.removeprefix("gpufleet.nvidia."): (doc["entry_points"]["main"] if kind == "role" else doc)["examples"]
        for name, doc in docs.items()
    }


def test_roles(fleet, reader):
    host = fleet.start("node", gpus=["a100"])
    reader.inventory()
    found = documented(reader, "role")
    wheels.add_indexes(fleet.mirror.own_files)

    for role in (*ROLES_FIRST, *ROLES_AFTER):
        assert reader.do(Example("yaml", found.pop(role))).changed["node"], role

    assert (found, cuda_status(host)) == ({}, 0)


def test_modules_and_filters(fleet, reader):
    host = fleet.start("gpu07", gpus=["t4"])
    fleet.start("head", os="slurm")
    slurm = Slurm(fleet.lab, prefix="")
    slurm.start(["gpu07"])
    add_downloads(host, reader)
    add_torch(host)
    wheels.add_indexes(fleet.mirror.own_files)
    add_engines(host)
    host.run("dmesg >/var/tmp/dmesg.txt")
    reader.inventory(gpufleet_verify_skip="bandwidth", gpufleet_allow_reboot="no", cuda_toolkit_version="auto")
    found = {**documented(reader, "module"), **documented(reader, "filter")}
    assert {path.stem for path in ROOT.glob("plugins/modules/*.py")} < set(found)
    lab = {name.removeprefix("gpufleet_"): value for name, value in bundles.keys(fleet).items()}
    defaults = {"group/gpufleet.nvidia.install": {**lab, "platform": "linux"}}
    reader.run("ansible-playbook -i inventory gpufleet.nvidia.report -e gpufleet_hosts=gpu07")

    plays = []
    for name in (*FIRST, *sorted(set(found) - {*FIRST, *LAST}), *LAST):
        content = yaml.safe_load(found[name].replace("/srv/www", "www").replace("/var/www", "www"))
        play = content[0] if "hosts" in content[0] else {"hosts": "gpu07", "tasks": content}
        plays.append({**play, "name": name, "gather_facts": False, "module_defaults": defaults})
    run = reader.play(plays, "--limit=gpu07")

    assert run.output.count("\nPLAY [") == len(found)
    assert slurm.drained() == {"gpu07": "gpufleet upgrade"}
    assert (reader.folder / "site.tar").exists() and (reader.folder / "www/html/gpus/report.html").exists()
    assert not [name for name in host.snapshot()["packages"] if "nvidia" in name]
