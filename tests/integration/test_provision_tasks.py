"""What provision's own tasks cost and print, and what its table makes of their results.

The hosts are stand-ins that give prepared answers, one for each module call.
"""

import json
import re

import pytest

from tests.integration.install.fleet import Run
from tests.unit.report.sample import facts
from tests.unit.report.stand_ins import StandIns

FACTS = facts()
STEP = {"state": "present", "version": "auto", "src": None, "remote_src": True}
NO_STEPS = {"driver": [], "toolkit": [], "cudnn": [], "container": [], "verify": []}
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
    return {"steps": steps, "gpus": FACTS["gpus"], "before": FACTS, "after": FACTS, "skipped_because": None}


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


def test_with_nothing_to_change_each_host_has_one_task(provision):
    run = provision(a=[plan(NO_STEPS)], b=[plan(NO_STEPS)]).succeeded()
    assert [row[-1] for row in run.rows.values()] == ["ok", "ok"]
    assert re.search(r"^b +: ok=1 .* skipped=0 ", run.output, re.MULTILINE), run.output


def test_a_first_provision_prints_at_most_70_lines(provision):
    run = provision(a=[plan(ALL_STEPS), INSTALLED, INSTALLED, INSTALLED, VERIFIED, READ]).succeeded()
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
    assert set(re.findall(r"^(\S+) +: .* failed=1 ", run.output, re.MULTILINE)) == set(errors)


def test_a_second_provision_in_one_run_does_not_repeat_the_first_ones_results(provision):
    rebooting = {**INSTALLED, "reboot_required": True, "reboot_safe": False, "next_step": "Reboot."}
    first = [plan({**NO_STEPS, "driver": [STEP]}), rebooting, READ]
    run = provision(playbook=[{"import_playbook": "gpufleet.nvidia.provision"}] * 2, a=[*first, plan(NO_STEPS)])
    assert re.findall(r"^a +8x .*  (\S.*)$", run.succeeded().output, re.MULTILINE) == ["needs a reboot", "ok"]
