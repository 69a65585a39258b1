"""Hosts on which the modules cannot run are listed with a reason, and fail no playbook."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.integration.install.fleet import tool

PYTHON_38 = """#!/bin/sh
# The real interpreter under an old version number, for the one file that asks.
PYTHONPATH={folder} exec {python} "$@"
"""
SITE = """import builtins, sys
real = builtins.__import__
def old(name, globals=None, *rest, **more):
    if name == "sys" and (globals or {}).get("__name__", "").endswith("._require_python"):
        return type("sys", (), {"version_info": (3, 8, 18), "exit": sys.exit})
    return real(name, globals, *rest, **more)
builtins.__import__ = old
"""
REASONS = {
    "a-switch": "It is a network device",  # the first host, on which run_once tasks would run
    "desktop": "Windows is not supported",
    "desktop-ssh": "Windows is not supported",
    "bare": "Its Python was not found",
    "old": "Its Python is older than 3.9",
}


def local(python):
    return {"ansible_connection": "local", "ansible_python_interpreter": str(python), "ansible_become": False}


@pytest.fixture
def play(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE)
    (tmp_path / "python3.8").write_text(PYTHON_38.format(folder=tmp_path, python=sys.executable))
    (tmp_path / "python3.8").chmod(0o755)
    unused = {"ansible_host": "127.0.0.1", "ansible_ssh_executable": shutil.which("false")}
    usual = {
        "a-switch": {
            **unused,
            "ansible_connection": "ansible.netcommon.network_cli",
            "ansible_become_method": "enable",
        },
        "desktop": {**unused, "ansible_connection": "{{ 'win' + 'rm' }}"},
        "desktop-ssh": {**unused, "ansible_shell_type": "powershell"},
        "bare": local(tmp_path / "python3"),
        "old": local(tmp_path / "python3.8"),
    }

    def run(playbook, *flags, hosts=usual):
        (tmp_path / "hosts.yml").write_text(yaml.safe_dump({"all": {"hosts": hosts}}))
        return tool("ansible-playbook", "-i", "hosts.yml", f"gpufleet.nvidia.{playbook}", *flags, cwd=tmp_path)

    return run


def closing(result):
    assert result.returncode == 0, result.stdout
    return result.stdout.partition("TASK [Show the")[2]


@pytest.mark.parametrize(
    "command", [["provision"], ["verify"], ["provision", "-e", "gpufleet_where=count"]], ids=" ".join
)
def test_tables(play, command):
    text = closing(play(*command))
    rows = {line.split()[0]: line.partition("skipped: ")[2] for line in text.splitlines() if " skipped: " in line}
    assert rows == REASONS
    assert text.count("Fix: Install Python 3.9") == 2


def test_plan(play):
    text = closing(play("plan"))
    assert "2 hosts: desktop, desktop-ssh\n  Skipped      Windows is not supported." in text
    assert "1 host: old\n  Skipped      Its Python is older than 3.9. Fix: Install" in text


def test_report(play, tmp_path):
    result = play("report", "-e", "gpufleet_report_fail_on=error")
    assert result.returncode == 0, result.stdout
    assert "Skipped (Windows is not supported): desktop, desktop-ssh" in result.stdout
    report = json.loads((tmp_path / "gpufleet-report/report.json").read_text())
    assert {host["name"]: (host["status"], host["message"]) for host in report["hosts"]} == {
        name: ("skipped", f"{reason}.") for name, reason in REASONS.items()
    }
    assert [(row["code"], row["hosts"]) for row in report["problems"]] == [("python_unusable", 2)]


def test_upgrade_has_no_row_for_windows_and_network_devices(play):
    text = closing(play("upgrade", "-e", "gpufleet_hosts=all"))
    assert {line.split()[0] for line in text.splitlines() if " skipped: " in line} == {"bare", "old"}


def test_uninstall(play):
    text = closing(play("uninstall", "-e", "gpufleet_hosts=all"))
    assert {line.split()[0] for line in text.splitlines() if " skipped: " in line} == set(REASONS)


def test_group(play):
    result = play("group")
    assert result.returncode == 0, result.stdout


def test_another_failure_of_the_interpreter_still_fails(play, tmp_path):
    (tmp_path / "python3.8").write_text("#!/bin/sh\necho 'sh: 1: sudo: not found' >&2; exit 127\n")
    result = play("verify", hosts={"broken": local(tmp_path / "python3.8")})
    assert result.returncode == 2 and "skipped: " not in result.stdout


def test_real_old_pythons(play):
    found = [
        path for series in ("2.7", "3.6", "3.7", "3.8") for path in Path.home().glob(f".pyenv/versions/{series}.*")
    ]
    if not found:
        pytest.skip("pyenv has no Python before 3.9")
    text = closing(play("provision", hosts={f"python{path.name}": local(path / "bin/python") for path in found}))
    assert text.count("skipped: Its Python is older than 3.9") == len(found)


@pytest.mark.parametrize(
    ("playbook", "is_contacted"),
    [
        ("plan", True),
        *(pytest.param(name, True, marks=pytest.mark.slow) for name in ("provision", "verify", "report", "uninstall")),
        pytest.param("group", True, marks=pytest.mark.slow),
        ("health", False),
        *(pytest.param(name, False, marks=pytest.mark.slow) for name in ("upgrade", "repair")),
    ],
)
def test_which_playbooks_contact_windows_when_they_may(play, tmp_path, playbook, is_contacted):
    (tmp_path / "ssh").write_text(f'#!/bin/sh\necho "$*" >>{tmp_path}/contacts\nexit 255\n')
    (tmp_path / "ssh").chmod(0o755)
    (tmp_path / "contacts").touch()
    windows = {"ansible_ssh_executable": str(tmp_path / "ssh"), "ansible_shell_type": "powershell"}
    hosts = {
        "allowed": {**windows, "ansible_host": "127.0.0.1", "gpufleet_windows": "yes"},
        "other": {**windows, "ansible_host": "127.0.0.2"},
    }
    result, contacts = play(playbook, "-e", "gpufleet_hosts=all", hosts=hosts), (tmp_path / "contacts").read_text()
    assert ("127.0.0.1" in contacts, "127.0.0.2" in contacts) == (is_contacted, False), result.stdout
    assert is_contacted or result.returncode == 0
    assert playbook != "health" or "skipped: This playbook does not work on Windows" in result.stdout
