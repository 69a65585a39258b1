"""The playbooks and roles, run by the project's own ansible-core, on the simulated host."""

import json
import re
import sys

import pytest

from tests.lab.system import HERE, run

from .conftest import ROOT

LINUX = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "ansible_become": False}
STACK = {"cuda_toolkit_version": "12.4", "cudnn_version": "9.10"}


@pytest.fixture
def play(desktop, mirror, tmp_path):
    def play(playbook, *flags, others=None, **variables):
        windows = {"ansible_shell_type": "powershell", "ansible_ssh_executable": "/bin/false", "gpufleet_windows": True}
        hosts = {"desktop": {**windows, "gpufleet_mirror": mirror.url, **variables}, **(others or {})}
        (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
        program = [sys.executable, "-m", "tests.lab.windows.playbook", desktop.folder, "-i", tmp_path / "hosts.json"]
        collections = f"ANSIBLE_COLLECTIONS_PATH={HERE.parents[1]}/build/collections"
        return run("env", collections, *program, playbook, *flags, check=False, cwd=HERE.parents[1])

    return play


def test_plan_and_check_mode_change_nothing(desktop, play):
    fresh = desktop.snapshot()
    text = play("gpufleet.nvidia.plan", **STACK).stdout
    assert re.search(r"Gets +driver 581.57; CUDA 12.4; cuDNN 9.10.2\n", text), text
    text = play("gpufleet.nvidia.provision", "--check", "--diff", **STACK).stdout
    assert re.search(r"desktop .*581.57 +12.4 +9.10.2 +would change", text) and r"\v12.4\bin;" in text, text
    assert desktop.snapshot() == fresh


def test_a_host_whose_checks_fail_is_not_called_fine(desktop, play):
    """The stand-ins of nvcc and cuDNN are no programs."""
    fresh = desktop.snapshot()
    for playbook in ("provision", "provision", "verify"):
        done = play(f"gpufleet.nvidia.{playbook}", **STACK, gpufleet_verify_checks="toolkit")
        assert done.returncode == 2 and "nvcc -V fails" in done.stdout, done.stdout
    done = play("gpufleet.nvidia.uninstall", "-e", "gpufleet_hosts=desktop")
    assert re.search(r"desktop +2 +0 +removed", done.stdout) and desktop.snapshot() == fresh, done.stdout


def test_the_roles_and_the_report_of_a_mixed_fleet(desktop, play, tmp_path):
    roles = ["gpufleet.nvidia.cuda_toolkit", "gpufleet.nvidia.cudnn"]
    facts = {"cuda_home": rf"{ROOT}\v12.4", "cuda_version": "12.4.1", "cudnn_version": "9.10.2"}
    tasks = [
        {"assert": {"that": "gpufleet_result.toolkits == [expected]"}, "vars": {"expected": facts}, "tags": "result"}
    ]
    (tmp_path / "site.yml").write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "roles": roles, "tasks": tasks}])
    )
    desktop.plug(["RTX 4090"], "551.61")
    done = play(tmp_path / "site.yml", "--check", "--skip-tags=result", cudnn_version="9.10")
    assert done.returncode == 0 and "changed=2" in done.stdout, done.stdout
    desktop.plug(["RTX 4090"], "581.57")
    done = play(tmp_path / "site.yml", **STACK)
    assert done.returncode == 0 and "changed=2" in done.stdout, done.stdout

    done = play(
        "gpufleet.nvidia.report", "-e", f"gpufleet_report_dir={tmp_path}/report", others={"server": LINUX}, **STACK
    )
    assert re.search(r"desktop .*RTX 4090.*581\.57.*12\.4.*9\.10", done.stdout), done.stdout
    report = json.loads((tmp_path / "report/report.json").read_text())
    hosts = {row["name"]: row for row in report["hosts"]}
    assert [hosts[name]["facts"]["host"]["platform"] == "windows" for name in ("desktop", "server")] == [True, False]
    assert report["drift"] == report["exposed"] == report["end_of_life"] == []
