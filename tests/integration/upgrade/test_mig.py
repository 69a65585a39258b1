"""nvidia_gpu_settings through the playbooks, with a real systemd."""

import json
import os

import pytest

from tests.integration.install.fleet import Fleet, loaded
from tests.lab import Lab, units
from tests.lab.schedulers import wait_until

from .rollout import NEW, OLD, Rollout, fault, journal

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("upgrade-mig")]

FAILED = 2
MIXED, HALVES = {"3g.40gb": 1, "1g.10gb": 4}, {"3g.40gb": 2}
SETTINGS = {
    "nvidia_driver_version": OLD,
    "cuda_toolkit_version": "none",
    "cudnn_version": "none",
    "gpufleet_container_toolkit": True,
    "nvidia_container_toolkit_runtimes": "podman",
    "gpufleet_verify_skip": ["bandwidth"],
    "nvidia_gpu_settings_power_limit": "500 W",
    "nvidia_gpu_settings_mig": MIXED,
    "nvidia_gpu_settings_per_gpu": [{"gpus": [1], "mig": False, "clocks": 1410}],
}


def shown(node):
    """Its MIG devices, its power limits and its locked clocks."""
    words = node.run("nvidia-smi -L").stdout.split()
    devices = sorted(name for before, name in zip(words, words[1:]) if before == "MIG")
    stored = json.loads(node.run("cat /run/lab/settings.json || echo {}").stdout)
    limits = node.run("nvidia-smi --query-gpu=power.limit --format=csv,noheader,nounits").stdout.split()
    return devices, limits, [row["locked_gpu"] for row in stored.values() if row.get("locked_gpu")]


def with_layout(counts):
    return sorted(name for name, count in counts.items() for __ in range(count)), ["500.00"] * 2, ["1410,1410"]


def followers(node):
    """How many MIG devices CDI and the exporter know."""
    spec, saw = (node.run(f"cat {path}").stdout for path in ("/run/cdi/nvidia.yaml", units.EXPORTER_SAW))
    return spec.count("name: 0:"), saw.count("MIG ")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Lab(f"mig-{os.getpid()}") as lab:
        lab.start("node", gpus=["h100", "h100"], minors=[1, 0])
        fleet = Fleet(lab, tmp_path_factory.mktemp("mig"))
        assert fleet.provision("--check", "--diff", **SETTINGS).succeeded().rows["node"][-1] == "would change"
        assert fleet.provision(**SETTINGS).succeeded().rows["node"][-1] == "changed"
        units.add_dcgm_exporter(lab.hosts["node"])
        yield fleet


@pytest.fixture
def node(fleet):
    return fleet.lab.hosts["node"]


def test_a_bare_node_gets_them_and_keeps_them(fleet, node):
    assert (shown(node), followers(node)) == (with_layout(MIXED), (5, 5))
    assert fleet.provision(**SETTINGS).succeeded().changed["node"] == 0
    fleet.provision(playbook="gpufleet.nvidia.report", **SETTINGS)
    assert "the variables ask for" not in (fleet.folder / "gpufleet-report/report.json").read_text()

    node.write("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=sh -c 'nvidia-smi -L >/run/saw'\n")
    node.run("systemctl add-wants multi-user.target kubelet.service")
    node.reboot()
    assert (shown(node), followers(node)) == (with_layout(MIXED), (5, 5))
    assert node.run("cat /run/saw").stdout.count("MIG ") == 5

    services = "nvidia-dcgm-exporter nvidia-persistenced"
    node.run(f"systemctl stop {services}; for name in $(lsmod | grep -o '^nvidia\\w*'); do modprobe -r $name; done")
    node.run("modprobe -a nvidia nvidia-uvm")
    assert shown(node) == ([], ["700.00"] * 2, [])
    node.run(f"systemctl start {services}")
    wait_until("the settings", lambda: shown(node) == with_layout(MIXED), 60)


def test_upgrade_changes_the_layout_after_the_job_and_goes_back(fleet, node):
    halves = {**SETTINGS, "nvidia_gpu_settings_mig": HALVES}
    node.run("systemd-run --unit=job sh -c 'exec sleep infinity </dev/nvidia1'")
    refusal = fleet.provision(**halves)
    assert refusal.status == FAILED
    assert "GPU 0 (NVIDIA H100 80GB HBM3) is in use by sleep" in " ".join(refusal.output.split())
    fleet.provision(playbook="gpufleet.nvidia.report", **halves)
    assert "the variables ask for MIG {3g.40gb: 2}" in (fleet.folder / "gpufleet-report/report.json").read_text()

    rollout = Rollout(fleet, "node", **halves).until(lambda: journal(node).get("waits_until"))
    assert shown(node) == with_layout(MIXED)
    node.run("systemctl stop job")
    rollout.ends(node="upgraded")
    assert (shown(node), followers(node)) == (with_layout(HALVES), (2, 2))

    with fault(node, "mig-no-room", "19"):
        Rollout(fleet, "node", **{**SETTINGS, "nvidia_driver_version": NEW}).ends(FAILED, node="rolled back")
    assert (shown(node), followers(node), loaded(node)[0]) == (with_layout(HALVES), (2, 2), OLD)


def test_ecc_with_a_reboot_then_uninstall(fleet, node):
    Rollout(fleet, "node", nvidia_gpu_settings_ecc=False, gpufleet_allow_reboot=True).ends(node="upgraded")
    assert node.run("nvidia-smi --query-gpu=ecc.mode.current --format=csv,noheader").stdout == "Disabled\n" * 2
    assert shown(node)[1:] == with_layout(MIXED)[1:]

    fleet.provision("-e", "gpufleet_hosts=node", playbook="gpufleet.nvidia.uninstall").succeeded()
    assert not [path for path in node.snapshot()["files"] if "gpu-settings" in path]
    assert node.run("cat /var/lib/lab/ecc-off").stdout == ""
