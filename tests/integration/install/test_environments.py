"""gpufleet_environments through the playbooks. The lab's hosts have no python3-venv."""

import json
import re

import pytest
import yaml

from tests.lab import wheels

from . import bundles

pytestmark = pytest.mark.slow
TRAIN, OLDER = "/opt/envs/train", "/home/ops/older"
ASKED = {TRAIN: ["torch==2.8", "tool"], OLDER: "torch==2.7"}


def playbook(fleet, name, *flags, **variables):
    variables = {"cuda_toolkit_version": "none", "gpufleet_environments": ASKED, **variables}
    flags = (*flags, "-e", "gpufleet_hosts=node")
    return fleet.provision(*flags, playbook=f"gpufleet.nvidia.{name}", **variables)


def test_from_the_plan_to_uninstall(fleet):
    host = fleet.start("node", gpus=["h100"])
    wheels.add_indexes(fleet.mirror.own_files)
    fresh = host.snapshot()

    def drift(**variables):
        playbook(fleet, "report", **variables).succeeded()
        return [
            row["message"] for row in json.loads((fleet.folder / "gpufleet-report/report.json").read_text())["drift"]
        ]

    checked = playbook(fleet, "provision", "--check", "--diff").succeeded()
    assert "+torch 2.8 for CUDA 12.8" in checked.output and host.snapshot() == fresh
    assert not [request for request in fleet.mirror.requests() if ".whl" in request]

    assert playbook(fleet, "provision").succeeded().rows["node"][-1] == "changed"
    assert host.run(f"{TRAIN}/bin/torch; su ops -c {OLDER}/bin/torch").stdout.split() == ["2.8.0+cu128", "2.7.1+cu126"]
    assert set(host.run(f"find {OLDER} -printf '%u\\n'").stdout.split()) == {"ops"}
    fleet.mirror.clear()
    again = playbook(fleet, "provision").succeeded()
    assert (again.rows["node"][-1], again.checks["node"], fleet.mirror.requests()) == ("ok", "", [])
    checks = fleet._call(host, "cuda_verify", {"checks": ["framework_gpu"], "platform": "linux"}, ())["checks"]
    assert [(row["subject"], row["status"], row["figures"].get("user")) for row in checks] == [
        (f"torch in {OLDER}/bin/python", "passed", "ops"),
        (f"torch in {TRAIN}/bin/python", "passed", None),
    ]

    host.run(f"rm {TRAIN}/lib/python*/site-packages/torch/__init__.py")
    assert playbook(fleet, "verify").status
    assert playbook(fleet, "provision").succeeded().rows["node"][-1] == "changed"
    assert drift() == []
    host.run(f"{TRAIN}/bin/pip uninstall -y tool")
    assert drift(gpufleet_environments={TRAIN: ASKED[TRAIN]}) == [
        f"In the environment {TRAIN}, tool is missing.",
        f"The environment {OLDER} was made by gpufleet.nvidia, and is no longer asked for.",
    ]

    changed = {**ASKED, OLDER: "torch==2.8"}
    moved = playbook(
        fleet, "upgrade", nvidia_driver_version=595, gpufleet_upgrade_scheduler="none", gpufleet_environments=changed
    ).succeeded()
    assert f"{OLDER} is not as asked for" in moved.output and "595." in host.run("nvidia-smi").stdout

    playbook(fleet, "uninstall").succeeded()
    assert host.run(f"ls -d /opt/envs {OLDER} /var/lib/gpufleet", check=False).stdout == ""


def test_a_lockfile_and_a_bundle_for_a_closed_node(fleet):
    fleet.start("builder", gpus=["h100"])
    closed = fleet.start("closed", gpus=["h100"], closed=True)
    wheels.add_indexes(fleet.mirror.own_files)
    variables = {"cuda_toolkit_version": "none", "gpufleet_environments": ASKED, "gpufleet_lockfile": "gpufleet.lock"}

    bundles.run(fleet, "builder", playbook="gpufleet.nvidia.lock", **variables).succeeded()
    (entry,) = yaml.safe_load((fleet.folder / "gpufleet.lock").read_text())["stacks"]
    assert entry["add_ons"]["environments"][TRAIN]["components"] == [
        "filelock==3.16.1",
        "tool==2.0",
        "torch==2.8.0+cu128",
    ]
    wheels.add_wheel(fleet.mirror.own_files / "simple", "tool", "3.0")

    login = fleet.mirror.url.replace("//", "//me:s3cret@")
    own = {**variables, "gpufleet_environments": {**ASKED, OLDER: ["torch==2.7", f"-i {login}/simple"]}}
    (fleet.folder / "own.json").write_text(json.dumps(own))
    built = bundles.run(fleet, "builder", "-vvv", "-e@own.json", playbook=bundles.BUNDLE).succeeded()
    used = bundles.run(fleet, "closed", "-vvv", "-e@own.json", gpufleet_bundle="gpufleet-bundle").succeeded()
    assert "s3cret" not in built.output + used.output + json.dumps(bundles.manifest(fleet.folder / "gpufleet-bundle"))
    assert closed.run(f"{TRAIN}/bin/tool; su ops -c {OLDER}/bin/torch").stdout.split() == ["2.0", "2.7.1+cu126"]
    assert closed.run("find /var/cache/gpufleet -name 'torch*'").stdout == ""

    more = {**variables, "gpufleet_environments": {**ASKED, TRAIN: ["torch==2.8", "numpy"]}}
    assert "other requirements than it was locked with" in bundles.run(fleet, "builder", **more).remarks("builder")


def test_the_role_without_root_on_el(fleet):
    host = fleet.start("node", os="rocky", gpus=["v100"])
    wheels.add_indexes(fleet.mirror.own_files)
    play = {"roles": ["gpufleet.nvidia.gpufleet_environments"], "vars": {"ansible_user": "ops"}}

    assert fleet.play(play, gpufleet_environments={OLDER: "torch==2.8"}).succeeded().changed["node"]
    assert host.run(f"su ops -c {OLDER}/bin/torch").stdout == "2.8.0+cu128\n"
    assert not fleet.play(play, gpufleet_environments={OLDER: "torch==2.8"}).succeeded().changed["node"]


@pytest.mark.long
def test_real_pytorch_from_the_plan_to_its_import(fleet):
    """A registry gives the build for CUDA 13.0, or else the one for the CPU. Neither can start on the lab's GPU."""
    host = fleet.start("node", gpus=["h100"])
    real = wheels.downloaded(wheels.REAL_TORCH, wheels.PIP)
    for wheel in real:
        wheels.publish(fleet.mirror.own_files / "simple", wheel)
    version = next(wheel.name.split("-")[1] for wheel in real if wheel.name.startswith("torch-"))
    variables = {
        "gpufleet_mirror": {name: url for name, url in fleet.mirror.urls.items() if name != "pytorch"},
        "gpufleet_environments": {TRAIN: f"torch=={version}"},
        "gpufleet_verify_skip": ["framework_gpu"],
        "gpufleet_verify_timeout": 300,
    }

    run = playbook(fleet, "provision", "-v", **variables).succeeded()

    assert re.search(rf"torch {re.escape(version)}\S* imports", run.output)
    assert (
        host.run(f"su ops -c \"{TRAIN}/bin/python -c 'import torch; print(torch.arange(4).sum().item())'\"").stdout
        == "6\n"
    )
    fleet.mirror.clear()
    assert (playbook(fleet, "provision", **variables).succeeded().changed["node"], fleet.mirror.requests()) == (0, [])
