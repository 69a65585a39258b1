"""What provision's own tasks cost and print, and what its table makes of their results.

The hosts are stand-ins that give prepared answers, one for each module call.
"""

import json
import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.add_ons import ADD_ONS
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._tags import TAGS

from tests.integration.install.fleet import ROOT, Run
from tests.unit.report.sample import facts
from tests.unit.report.stand_ins import StandIns

FACTS = facts()
STEP = {"state": "present", "version": "auto", "src": None, "remote_src": True}
NO_STEPS = {"driver": [], "toolkit": [], "cudnn": [], **{name: [] for name in ADD_ONS}, "verify": []}
ALL_STEPS = {**NO_STEPS, "driver": [STEP], "toolkit": [STEP], "cudnn": [STEP], "verify": [{"skip": []}]}
INSTALLED = {"changed": True, "reboot_required": False}
VERIFIED = {"checks": [], "failures": [], "summary": "3 passed"}
READ = {"ansible_facts": {"nvidia_gpu": FACTS}}
NEXT_ANSWER = """#!/bin/sh
cat >/dev/null
head -n 1 "$0.answers"
sed -i 1d "$0.answers"
"""


def plan(steps):
    return {
        "steps": steps,
        "changes": [f"install {part}" for part in steps if steps[part] and part != "verify"],
        "stack": {"toolkits": []},
        "gpus": FACTS["gpus"],
        "before": FACTS,
        "after": FACTS,
        "homes": {"asked": [], "all": [FACTS["toolkits"][0]["path"]]},
        "awaits_reboot": False,
        "skipped_because": None,
    }


@pytest.fixture
def provision(tmp_path):
    def run(*flags, playbook="provision", **answers):
        hosts = StandIns(tmp_path)
        hosts.set_hosts(dict.fromkeys(answers, FACTS), ansible_become=False)
        for host, results in answers.items():
            (tmp_path / "stand-ins" / host).write_text(NEXT_ANSWER)
            (tmp_path / f"stand-ins/{host}.answers").write_text("".join(f"{json.dumps(row)}\n" for row in results))
        return Run(hosts.play(playbook, *flags))

    return run


@pytest.mark.parametrize("playbook", ["provision", [{"import_playbook": "gpufleet.nvidia.provision"}]])
def test_with_nothing_to_change_each_host_has_one_task(provision, playbook):
    run = provision(playbook=playbook, a=[plan(NO_STEPS)], b=[plan(NO_STEPS)]).succeeded()
    assert [row[-1] for row in run.rows.values()] == ["ok", "ok"]
    assert re.search(r"^b +: ok=1 .* skipped=0 ", run.output, re.MULTILINE), run.output


@pytest.mark.parametrize("playbook", ["provision", [{"import_playbook": "gpufleet.nvidia.provision"}]])
def test_a_first_provision_prints_at_most_70_lines(provision, playbook):
    run = provision(playbook=playbook, a=[plan(ALL_STEPS), INSTALLED, INSTALLED, INSTALLED, VERIFIED, READ]).succeeded()
    assert (run.rows["a"][-1], run.checks["a"]) == ("changed", "3 passed")
    assert len(run.output[run.output.index("PLAY [") :].strip().splitlines()) <= 70, run.output


def test_only_the_hosts_with_an_error_fail(provision):
    run = provision(
        "-e",
        "gpufleet_serial=[1,50%]",
        idle=[plan(NO_STEPS)],
        refused=[{"failed": True, "msg": "No driver fits."}],
        broken=[plan(ALL_STEPS), INSTALLED, {"failed": True, "msg": "No room."}, READ],
        unfit=[plan({**NO_STEPS, "verify": [{"skip": []}]}), {**VERIFIED, "failures": ["It is lost."]}, READ],
    )
    errors = {"refused": "No driver fits.", "broken": "No room.", "unfit": "It is lost."}
    assert run.status == 2
    assert {host: run.remarks(host).strip() for host, row in run.rows.items() if row[-1] == "failed"} == errors
    assert failed_hosts(run) == set(errors)


def test_a_second_provision_in_one_run_does_not_repeat_the_first_ones_results(provision):
    rebooting = {**INSTALLED, "reboot_required": True, "reboot_safe": False, "next_step": "Reboot."}
    first = [plan({**NO_STEPS, "driver": [STEP]}), rebooting, READ]
    run = provision(playbook=[{"import_playbook": "gpufleet.nvidia.provision"}] * 2, a=[*first, plan(NO_STEPS)])
    assert re.findall(r"^a +8x .*  (\S.*)$", run.succeeded().output, re.MULTILINE) == ["needs a reboot", "ok"]


def test_what_an_add_on_tells_is_in_the_table(provision):
    answer = {"changed": True, "reboot_required": True, "notes": ["Mind the gap."], "next_step": "Reboot it."}
    run = provision(a=[plan(NO_STEPS)], b=[plan({**NO_STEPS, "container": [STEP]}), answer, READ]).succeeded()
    assert [row[-1] for row in run.rows.values()] == ["ok", "needs a reboot"]
    assert "Mind the gap." in run.remarks("b") and "Reboot it." in run.remarks("b")


def imported(playbook, **keywords):
    return {"import_playbook": f"gpufleet.nvidia.{playbook}", **keywords}


def failed_hosts(run):
    return set(re.findall(r"^(\S+) +: .* failed=1 ", run.output, re.MULTILINE))


def test_a_condition_on_the_import_chooses_hosts_for_that_import_alone(provision):
    site = [
        imported("provision", when="inventory_hostname not in ['a', 'c']", tags=["gpu"], vars={"gpufleet_serial": 1}),
        imported("verify", tags=["gpu"]),
    ]
    verified = {**VERIFIED, "passed": True}
    driver = [plan({**NO_STEPS, "driver": [STEP]}), INSTALLED, READ]
    refused = [{"failed": True, "msg": "No driver fits."}]
    run = provision("--tags", "gpu", playbook=site, a=[verified], b=[*driver, verified], c=[verified], d=refused)
    assert {host: row[-1] for host, row in run.rows.items()} == {"b": "changed", "d": "failed"}, run.output
    assert re.findall(r"^(\w) +3 passed ", run.output, re.MULTILINE) == ["a", "b", "c"]
    assert failed_hosts(run) == {"d"}


def test_a_condition_that_the_run_makes_false_for_the_first_host(provision):
    site = [imported("provision", when="'nvidia_gpu' not in ansible_facts")]
    driver = [plan({**NO_STEPS, "driver": [STEP]}), INSTALLED, READ]
    run = provision(playbook=site, a=driver, b=[plan(NO_STEPS)], c=[{"failed": True, "msg": "No driver fits."}])
    assert [row[-1] for row in run.rows.values()] == ["changed", "ok", "failed"], run.output
    assert failed_hosts(run) == {"c"}


@pytest.mark.parametrize(
    ("playbook", "answer", "row"),
    [
        ("group", READ, r"gpu_model_\w+ +1 +b$"),
        ("report", READ, r"\b1 host\b"),
        ("upgrade", {"work": None, "before": FACTS, "after": FACTS}, r"^b .* up to date"),
        ("uninstall", {"changes": [], "removed": [], "others": [], "reboot_required": False}, r"^b .* nothing to"),
    ],
)
def test_other_playbooks_with_a_condition_that_is_false_for_the_first_host(provision, playbook, answer, row):
    site = [imported(playbook, when="inventory_hostname != 'a'", vars={"gpufleet_hosts": "all"})]
    output = provision(playbook=site, a=[], b=[answer, answer]).succeeded().output
    assert re.search(row, output, re.MULTILINE), output
    assert re.search(r"^a +: ok=0 ", output, re.MULTILINE), output


def test_the_run_goes_on_when_all_hosts_that_meet_the_condition_fail(provision):
    site = [imported("provision", when="inventory_hostname == 'b'"), imported("provision")]
    run = provision(playbook=site, a=[plan(NO_STEPS)], b=[{"failed": True, "msg": "No driver fits."}])
    assert re.search(r"^a +8x .*  ok$", run.output, re.MULTILINE), run.output
    assert failed_hosts(run) == {"b"}


def test_upgrade_tells_the_scheduler_of_gpu_pods_before_any_node_is_drained(provision, tmp_path):
    pod = {"metadata": {"name": "monitor", "namespace": "ops", "annotations": {"kubernetes.io/config.mirror": "uid-1"}}}
    pod.update(spec={}, status={"phase": "Running"})
    (tmp_path / "kubectl").write_text(f"#!/bin/sh\necho '{json.dumps({'items': [pod], 'spec': {}})}'\n")
    (tmp_path / "kubectl").chmod(0o755)
    variables = {
        "gpufleet_hosts": "all",
        "gpufleet_upgrade_scheduler": "kubernetes",
        "gpufleet_upgrade_scheduler_command": str(tmp_path / "kubectl"),
    }
    prepared = {"work": "upgrade", "drains": True, "before": FACTS, "after": FACTS, "gpu_pods": ["uid-1"]}
    run = provision("--check", "-e", json.dumps(variables), playbook="upgrade", a=[prepared])
    assert "These static pods have a GPU open" in run.remarks("a"), run.output


def says(hosts, message, **keywords):
    return {"hosts": hosts, "gather_facts": False, "tasks": [{"debug": {"msg": message}}], **keywords}


def test_a_limit_passes_over_every_playbook(provision):
    names = [path.stem for path in (ROOT / "playbooks").glob("*.yml")]
    site = [*(imported(name, vars={"gpufleet_hosts": "gpu"}) for name in names), says("login", "Welcome")]
    run = provision("--limit", "login", playbook=site, gpu=[], login=[]).succeeded()
    assert '"Welcome"' in run.output and run.output.count("TASK [") == 1, run.output


def test_an_upgrade_that_the_limit_passes_over_does_not_repeat_the_one_before(provision):
    site = [imported("upgrade", vars={"gpufleet_hosts": pattern}) for pattern in ("a", "b")]
    prepared = {"work": "upgrade", "drains": False, "before": FACTS, "after": FACTS}
    answers = [prepared, *[{"next": "return", "drains": False, "now": FACTS, "outcome": "upgraded"}] * 2]
    run = provision("--limit", "a", "-e", "gpufleet_upgrade_scheduler=none", playbook=site, a=answers, b=[])
    assert run.output.count("TASK [Ask whether the rollout goes on]") == 1, run.output
    assert run.output.count("no hosts matched") == 5, run.output


@pytest.mark.parametrize(
    ("flags", "skipped"),
    [
        ("--tags cudnn", f"driver toolkit {' '.join(ADD_ONS)} verify"),
        ("--skip-tags nvidia_driver", "driver"),
        ("--tags cudnn,verify --skip-tags verify,always", f"driver toolkit {' '.join(ADD_ONS)} verify"),
        ("--tags gpu --skip-tags cuda_toolkit,verify", "toolkit verify"),
    ],
)
def test_tags_reach_the_plan(provision, flags, skipped):
    report = says("all", "Skips {{ __stack_plan.settings.skipped_parts | join(' ') }}.", tags=["gpu", "cudnn"])
    answers = [plan({**NO_STEPS, "cudnn": [STEP]}), INSTALLED, READ]
    run = provision(*flags.split(), playbook=[imported("provision", tags=["gpu"]), report], a=answers).succeeded()
    assert f"Skips {skipped}." in run.output and run.changed == {"a": 1}, run.output
    assert run.checks["a"] == ("skipped by tags" if "verify" in skipped else "")


@pytest.mark.parametrize("flags", ["--tags login", "--skip-tags gpu"])
def test_other_tags_leave_out_all_of_provision(provision, flags):
    site = [imported("provision", tags=["gpu"]), says("all", "Welcome", tags=["login"])]
    run = provision(*flags.split(), playbook=site, a=[]).succeeded()
    assert '"Welcome"' in run.output and run.output.count("TASK [") == 1, run.output


def test_untagged_runs_an_import_without_a_tag_and_contacts_no_host_for_one_with_a_tag(provision):
    site = [imported(name, tags=["gpu"], vars={"gpufleet_hosts": "all"}) for name in ("verify", "upgrade", "uninstall")]
    run = provision("--tags", "untagged", playbook=[*site, imported("verify")], a=[{**VERIFIED, "passed": True}])
    assert run.succeeded().output.count("\nHOST ") == 1, run.output
    assert re.findall(r"^(\w) +3 passed ", run.output, re.MULTILINE) == ["a"]


@pytest.mark.parametrize("playbook", ["plan", "provision"])
def test_the_tags_are_listed(provision, playbook):
    listed = re.findall(r"TASK TAGS: (.*)", provision("--list-tags", playbook=playbook).succeeded().output)
    assert set(listed) == {f"[{', '.join(sorted(TAGS.values()))}]"}


SHOW_RESULT = {"debug": {"var": "gpufleet_result"}}
TOOLKIT = {"cuda_home": "/usr/local/cuda-13.0", "cuda_version": "13.0.2", "cudnn_version": "9.14.0"}
RESULT = {"changed": False, "reboot_required": False, "driver_version": "580.95.05", **TOOLKIT, "toolkits": [TOOLKIT]}


def test_plays_after_provision_have_gpufleet_result(provision):
    site = [
        imported("provision", when="inventory_hostname != 'a'"),
        {"hosts": "b,c,d", "gather_facts": False, "tasks": [SHOW_RESULT]},
    ]
    newer = {"ansible_facts": {"nvidia_gpu": facts(version="590.48.01")}}
    driver = [plan({**NO_STEPS, "driver": [STEP]}), INSTALLED, newer]
    run = provision(playbook=site, a=[], b=[plan(NO_STEPS)], c=driver, d=[plan(NO_STEPS)]).succeeded()
    assert run.results == {"b": RESULT, "c": {**RESULT, "changed": True, "driver_version": "590.48.01"}, "d": RESULT}


@pytest.mark.parametrize(
    ("role", "part"),
    [
        ("nvidia_driver", "driver"),
        ("cuda_toolkit", "toolkit"),
        ("cudnn", "cudnn"),
        ("nvidia_container_toolkit", "container"),
    ],
)
def test_a_role_sets_gpufleet_result_and_notifies_only_after_a_change(provision, role, part):
    play = {
        "hosts": "all",
        "gather_facts": False,
        "vars": {"cudnn_docs_url": "mine", "cuda_toolkit_owner": "me"},
        "tasks": [{"import_role": {"name": f"gpufleet.nvidia.{role}"}, "notify": "Heard"}, SHOW_RESULT],
        "handlers": [{"name": "Heard", "debug": {"msg": "Heard by {{ inventory_hostname }}"}}],
    }
    run = provision(playbook=[play], a=[plan({**NO_STEPS, part: [STEP]}), INSTALLED, READ], b=[plan(NO_STEPS)])
    assert run.succeeded().results == {"a": {**RESULT, "changed": True}, "b": RESULT}
    assert re.findall(r'"Heard by (\w)"', run.output) == ["a"]
