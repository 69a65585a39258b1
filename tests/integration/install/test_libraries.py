"""NCCL and its like, and DCGM, through the playbooks: with real apt, dnf and systemd."""

import json
import sys

import pytest

from tests.integration.upgrade.rollout import Rollout
from tests.lab import containers
from tests.lab.cache import cached
from tests.lab.system import run

from . import bundles
from .fleet import driver_set, upgrade_everything

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("system", ["ubuntu", "rocky"])

ALL = ["nccl", "cutensor", "cusparselt", "nvshmem", "tensorrt"]
DCGM = {"gpufleet_dcgm": True, "nvidia_dcgm_exporter": True}
SMALL = {"cuda_toolkit_version": "13.0", "cuda_toolkit_components": "runtime", "cudnn_version": "none"}
SERVICES = "systemctl is-active nvidia-dcgm && systemctl is-active nvidia-dcgm-exporter"
# NVIDIA's wheels of the libraries that load without any other, by the version that each tells.
REAL = {
    "nccl": ("nvidia-nccl-cu13", "2.32.7"),
    "cusparselt": ("nvidia-cusparselt-cu13", "0.10.0"),
}


def copies(fleet, host):
    return {(row["name"], row["cuda_major"]): row["version"] for row in fleet.facts(host)["libraries"]}


def library_checks(fleet, host):
    result = fleet._call(host, "cuda_verify", {"checks": ["library"], "platform": "linux"}, ())
    return {row["subject"].split()[0]: (row["status"], row["figures"].get("version")) for row in result["checks"]}


def drift(fleet, **variables):
    fleet.provision(playbook="gpufleet.nvidia.report", **variables)
    return [row["message"] for row in json.loads((fleet.folder / "gpufleet-report/report.json").read_text())["drift"]]


@both
def test_from_a_bare_host_to_all_of_them_and_back(fleet, system):
    host = fleet.start("node", os=system, gpus=["h100"])
    fresh, asked = host.snapshot(), {**SMALL, **DCGM, "cuda_libraries": ALL}
    planned = fleet.provision(playbook="gpufleet.nvidia.plan", **asked).succeeded().output
    assert "NCCL 2.28.3 for CUDA 13" in planned and "4.7.0 for CUDA 13, and its exporter on 127.0.0.1:9400" in planned
    assert "DCGM_EXPORTER_LISTEN=127.0.0.1:9400" in fleet.provision("--check", "--diff", **asked).succeeded().output
    assert host.snapshot() == fresh

    fleet.provision(**asked).succeeded()
    assert [status for status, _ in library_checks(fleet, host).values()] == ["passed"] * len(ALL)
    host.run(f"{SERVICES} && python3 -c \"import ctypes; ctypes.CDLL('libcutensor.so.2')\"")
    assert set(host.run("cat /var/log/dcgm-exporter.log").stdout.splitlines()) == {"Listening on 127.0.0.1:9400"}
    fleet.mirror.clear()
    assert (fleet.provision(**asked).succeeded().changed, fleet.mirror.requests()) == ({"node": 0}, [])
    assert drift(fleet, **asked) == []

    host.run("systemctl stop nvidia-dcgm-exporter")
    assert drift(fleet, **asked) == ["nvidia-dcgm-exporter.service is asked for, and does not run."]

    before, driver = copies(fleet, host), driver_set(host)
    upgrade_everything(host)
    host.run("truncate -s 100 $(realpath $(ldconfig -p | sed -n 's/.*libnccl.so.2 .*=> //p'))")
    assert library_checks(fleet, host)["NCCL"][0] == "failed"
    fleet.provision(**asked).succeeded()
    assert (copies(fleet, host), driver_set(host)) == (before, driver)
    assert library_checks(fleet, host)["NCCL"] == ("passed", "2.28.3")

    fleet.provision("-e", "gpufleet_hosts=all", playbook="gpufleet.nvidia.uninstall").succeeded()
    left = host.snapshot()
    assert not [name for name in (*left["packages"], *left["files"]) if "nccl" in name or "gpufleet" in name]
    assert host.run("pgrep 'nv-hostengine|dcgm-exporter'", check=False).returncode


def test_each_toolkit_gets_the_build_for_its_cuda_from_a_locked_bundle(fleet):
    host = fleet.start("node", gpus=["h100"])
    toolkits = ["13.0", {"version": "12.4", "prefix": "/opt/cuda"}]
    asked = {**SMALL, **DCGM, "cuda_toolkit_version": toolkits, "cuda_libraries": ["cutensor", "tensorrt"]}
    bundles.run(fleet, "node", playbook="gpufleet.nvidia.lock", **asked).succeeded()
    asked["gpufleet_lockfile"] = "gpufleet.lock"
    bundles.run(fleet, "node", playbook=bundles.BUNDLE, **asked).succeeded()
    fleet.mirror.fail("")
    run = bundles.run(fleet, "node", gpufleet_bundle=str(fleet.folder / "gpufleet-bundle"), **asked).succeeded()
    assert "CUDA 12.4 has none of its own" in " ".join(run.remarks("node").split())
    assert copies(fleet, host) == {
        ("cutensor", 13): "2.8.1.0",
        ("cutensor", 12): "2.8.1.0",
        ("tensorrt", 13): "10.16.1.11",
    }
    host.run(f"{SERVICES} && apt-mark showhold | grep datacenter-gpu-manager-exporter")
    assert drift(fleet, **asked) == []
    host.run("apt-get -y --allow-change-held-packages remove libcutensor2-cuda-13 libcutensor2-dev-cuda-13")
    assert any("cuTENSOR 2.8.1.0 for CUDA 13 is asked for" in message for message in drift(fleet, **asked))


def test_upgrade_moves_them_and_has_a_way_back(fleet):
    host = fleet.start("node", gpus=["h100"])
    asked = {**SMALL, **DCGM, "gpufleet_upgrade_scheduler": "none"}
    fleet.provision(**asked, cuda_libraries={"nccl": "2.27"}, nvidia_dcgm_version="4.5").succeeded()

    def has():
        facts = fleet.facts(host)
        host.run(SERVICES)
        return facts["libraries"][0]["version"], facts["dcgm"]["version"]

    newer = {"cuda_libraries": {"nccl": "2.28"}, "nvidia_dcgm_version": "4.7"}
    bundles.run(fleet, "node", playbook=bundles.BUNDLE, **asked, **newer).succeeded()
    bundled = " ".join(item["path"] for item in bundles.files(fleet.folder / "gpufleet-bundle"))
    assert all(version in bundled for version in ("libnccl2_2.27.7", "libnccl2_2.28.3", "4.5.3", "4.7.0"))
    Rollout(fleet, "node", **asked, **newer).ends(node="upgraded")
    assert has() == ("2.28.3", "4.7.0")
    assert fleet.provision(**asked, **newer).succeeded().changed == {"node": 0}
    Rollout(fleet, "node", **asked, gpufleet_upgrade_rollback=True).ends(node="rolled back")
    assert has() == ("2.27.7", "4.5.3")


def test_dcgm_gets_the_build_for_the_cuda_of_a_new_driver(fleet):
    host = fleet.start("node", gpus=["h100"])
    asked = {**DCGM, "cuda_toolkit_version": "none", "gpufleet_upgrade_scheduler": "none"}
    fleet.provision(**asked, nvidia_driver_version=570).succeeded()
    assert fleet.facts(host)["dcgm"]["cuda_majors"] == [12]
    Rollout(fleet, "node", **asked, nvidia_driver_version=580).ends(node="upgraded")
    assert fleet.facts(host)["dcgm"]["cuda_majors"] == [12, 13]
    host.run(SERVICES)


def test_nvidias_real_wheels_install_and_tell_their_versions(fleet):
    host, requirements = fleet.start("node"), ["==".join(row) for row in REAL.values()]
    pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest")
    wheels, asked = cached("library-wheels", requirements, lambda out: run(*pip, out, *requirements)), {}
    for name in REAL:
        wheel = next(wheels.glob(f"nvidia_{name}_*.whl"))
        containers.podman("cp", wheel, f"{host.container}:/var/tmp/{wheel.name}")
        asked[name] = {"src": f"/var/tmp/{wheel.name}"}
    toolkit = {"version": "13.0", "prefix": "/opt/cuda"}
    role = {"roles": ["gpufleet.nvidia.cuda_toolkit"]}
    fleet.play(role, cuda_toolkit_version=toolkit, cuda_libraries=asked).succeeded()
    assert library_checks(fleet, host) == {"NCCL": ("passed", "2.32.7"), "cuSPARSELt": ("passed", "0.10.0")}
    assert int(host.run("du -sm /opt/cuda/lib64/").stdout.split()[0]) > 300
    assert fleet.play(role, cuda_toolkit_version=toolkit, cuda_libraries=asked).succeeded().changed == {"node": 0}
