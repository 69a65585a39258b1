"""Host selection, the playbook `group` and the fact cache example."""

import json
import re
import shutil
import sys

import pytest

from tests.unit.report.sample import facts, no_gpu, problem
from tests.unit.report.stand_ins import ROOT, StandIns

FLEET = {
    "down-1": None,
    "train-1": facts(),
    "lab-1": facts("v100", 4, "535.309.01", problems=[problem()]),
    "login-1": no_gpu(),
}
HOPPER = "gpus[?architecture == 'hopper']"


@pytest.fixture
def hosts(tmp_path):
    hosts = StandIns(tmp_path)
    hosts.set_hosts(FLEET)
    return hosts


def say(text):
    return {"ansible.builtin.debug": {"msg": f"said {text}"}}


def said(result):
    assert result.returncode == 0, result.stdout
    assert "DEPRECATION" not in result.stdout
    return sorted(re.findall(r'"msg": "said (.*)"', result.stdout))


def selecting(label, **variables):
    """The selection that our playbooks begin with, and a play that says what it chose."""
    why = "__gpufleet_selection.left_out[inventory_hostname]"
    work = say(label + " {{ inventory_hostname }}") | {"when": f"{why} is not defined"}
    unread = say(label + " {{ inventory_hostname }} {{ " + why + ".status }}")
    tasks = [work, unread | {"when": f"{why}.message | default(none) is string"}]
    return [
        {"import_playbook": str(ROOT / "playbooks/plays/select.yml"), "vars": variables},
        {"name": label, "hosts": variables.get("gpufleet_hosts", "all"), "gather_facts": False, "tasks": tasks},
    ]


def test_without_where_no_host_is_contacted(hosts):
    assert said(hosts.play(selecting("a", gpufleet_hosts="all:!down:!lab"))) == ["a login-1", "a train-1"]
    assert not hosts.asked()


def test_a_selection_does_not_outlive_its_playbook(hosts):
    plays = [
        *selecting("a", gpufleet_where=HOPPER),
        *selecting("b"),
        *selecting("c", gpufleet_where="!gpus"),
    ]
    assert said(hosts.play(plays)) == [
        *("a down-1 unreachable", "a train-1"),
        *("b down-1", "b lab-1", "b login-1", "b train-1"),
        *("c down-1 unreachable", "c login-1"),
    ]


def test_each_host_can_have_its_own_expression(hosts):
    hosts.set_hosts(FLEET, gpufleet_where="{{ '' if 'down' in group_names else 'count == `4`' }}")
    assert said(hosts.play(selecting("a"))) == ["a down-1", "a lab-1"]


def test_a_host_that_failed_earlier_stays_failed(hosts):
    failing = {"hosts": "lab,login", "gather_facts": False, "tasks": [{"fail": {}, "when": "'lab' in group_names"}]}
    result = hosts.play([failing, *selecting("a")])
    assert result.returncode == 2
    assert "said a train-1" in result.stdout and "said a lab-1" not in result.stdout


def test_tags_do_not_skip_the_selection(hosts):
    plays = [play | {"tags": "work"} for play in selecting("a")]
    result = hosts.play(plays, "--tags", "work", "--skip-tags", "always", gpufleet_where=HOPPER)
    assert said(result) == ["a down-1 unreachable", "a train-1"]


@pytest.mark.parametrize(
    ("arguments", "inventory_vars", "message"),
    [
        (["-e", "gpufleet_hosts=trian", "--limit", "train"], {}, "'trian' matches no host"),
        (["-e", "gpufleet_hosts="], {}, "give a group, a host or a pattern"),
        ([], {"gpufleet_hosts": "lab"}, "gpufleet_hosts is set in the inventory"),
        ([], {"gpufleet_serial": 1}, "gpufleet_serial is set in the inventory"),
        (["-e", "gpufleet_serial=few"], {}, "gpufleet_serial cannot be 'few'"),
        (["-e", "gpufleet_where=driver.state==ready"], {}, "There is no field ready"),
        (["-e", "gpufleet_where=driver.state == 'ready'"], {}, "-e cut gpufleet_where short"),
        ([], {"gpufleet_groups": {"big": "cuont"}}, "write count"),
    ],
)
def test_a_bad_selection_stops_before_any_host_is_contacted(hosts, arguments, inventory_vars, message):
    hosts.set_hosts(FLEET, **inventory_vars)
    result = hosts.play("group", *arguments)
    assert result.returncode != 0
    assert message in " ".join(result.stdout.split())
    assert not hosts.asked()


def test_jmespath_is_needed_only_for_expressions(hosts):
    (hosts.directory / "hidden").mkdir()
    (hosts.directory / "hidden" / "jmespath.py").write_text("raise ImportError")
    hosts.environment["PYTHONPATH"] = str(hosts.directory / "hidden")
    assert "gpu_model_h100" in hosts.play("group", "--limit", "train").stdout
    assert "-m pip install jmespath" in hosts.play("group", gpufleet_where=HOPPER).stdout


def test_later_plays_can_use_the_groups(hosts):
    wanted = ("gpu_model_h100", "gpu_driver_535", "gpu_unhealthy", "gpu_none", "gpu_unknown", "big")
    plays = [
        {"import_playbook": "gpufleet.nvidia.group", "vars": {"gpufleet_groups": {"big": "count >= `8`"}}},
        *(
            {"hosts": name, "gather_facts": False, "tasks": [say(name + " {{ inventory_hostname }}")]}
            for name in wanted
        ),
        *selecting("ours", gpufleet_hosts="gpu_arch_volta"),
    ]
    result = hosts.play(plays)
    assert said(result) == [
        "big train-1",
        "gpu_driver_535 lab-1",
        "gpu_model_h100 train-1",
        "gpu_none login-1",
        "gpu_unhealthy lab-1",
        "gpu_unknown down-1",
        "ours lab-1",
    ]
    assert ["gpu_present", "2", "lab-1,", "train-1"] in [line.split() for line in result.stdout.splitlines()]


def test_where_narrows_the_groups(hosts):
    table = hosts.play("group", gpufleet_where=HOPPER).stdout.partition("\nGROUP ")[2]
    assert "gpu_model_h100" in table
    assert "gpu_model_v100" not in table


@pytest.fixture
def example(hosts):
    shutil.copytree(ROOT / "examples" / "fact-cache", hosts.directory, dirs_exist_ok=True, ignore=lambda *_: [".facts"])
    del hosts.environment["ANSIBLE_INVENTORY"]
    hosts.environment["ANSIBLE_CONFIG"] = str(hosts.directory / "ansible.cfg")
    return hosts


def test_the_example_gives_groups_to_graph_and_limit(example):
    example.inventory.rename(example.directory / "inventory" / "11-more-hosts.yml")
    assert "@gpu_model_h100" not in example.run("ansible-inventory", "--graph").stdout
    assert example.play("group", "--limit", "!localhost").returncode == 0

    graph = "".join(example.run("ansible-inventory", "--graph").stdout.split())
    assert "@gpu_model_h100:||--train-1|--@" in graph
    assert "@needs_upgrade:||--lab-1" in graph
    play = {"hosts": "all", "gather_facts": False, "tasks": [say("{{ inventory_hostname }}")]}
    assert said(example.play([play], "--limit", "gpu_model_h100")) == ["train-1"]


def test_the_example_gathers_through_ansible_facts_modules(example):
    result = example.run(
        "ansible-playbook",
        "gather.yml",
        "-e",
        f"ansible_python_interpreter={sys.executable}",
        "-e",
        f"ansible_async_dir={example.directory}/async",
    )
    assert result.returncode == 0, result.stdout
    example.run("ansible-inventory", "--list", "--output", "listed.json")
    listed = json.loads((example.directory / "listed.json").read_text())
    assert (listed.get("gpu_none") or listed["gpu_present"])["hosts"] == ["localhost"]
