"""The playbook verify writes its results for CI. The hosts are stand-ins that give prepared answers."""

import json
from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.model import Verdict, sum_up

from tests.unit.report.stand_ins import StandIns

VERDICTS = {"good": Verdict("passed", "It ran."), "sick": Verdict("failed", "{{ 6 * 7 }} errors.", "Reboot.")}


@pytest.fixture
def hosts(tmp_path):
    stand_ins = StandIns(tmp_path)
    stand_ins.set_hosts({"down": None, "good": {}, "sick": {}})
    for name, verdict in VERDICTS.items():
        (tmp_path / f"stand-ins/{name}.json").write_text(json.dumps(sum_up([verdict.of("kernel", "GPU 0")])))
    return stand_ins


def test_the_files_are_written_before_the_run_fails(hosts, tmp_path):
    site = [{"import_playbook": "gpufleet.nvidia.verify", "vars": {"gpufleet_verify_report_dir": "ci/gpu"}}]
    run = hosts.play(site)
    assert (run.returncode, f"Wrote {tmp_path}/ci/gpu/verify.xml" in run.stdout) == (2, True), run.stdout
    results = {
        host["name"]: host["result"] for host in json.loads((tmp_path / "ci/gpu/verify.json").read_text())["hosts"]
    }
    assert results == {"down": "unreachable", "good": "passed", "sick": "failed"}
    suites = ElementTree.parse(tmp_path / "ci/gpu/verify.xml")
    assert suites.findtext("testsuite[@name='sick']/testcase/failure") == "{{ 6 * 7 }} errors. Fix: Reboot."
    assert "No route to host" in suites.findtext("testsuite[@name='down']/testcase/error")


@pytest.mark.parametrize("flags", [[], ["--check", "-e", "gpufleet_verify_report_dir=ci"]])
def test_no_file_unless_asked_for_in_a_real_run(hosts, tmp_path, flags):
    run = hosts.play("verify", "--limit", "good", *flags)
    assert (run.returncode, "no file is written" in run.stdout) == (0, bool(flags)), run.stdout
    assert list(tmp_path.glob("**/verify.json")) == []


@pytest.mark.parametrize("directory", ["hosts.yml/out", True])
def test_a_bad_directory_is_refused_before_any_host_is_checked(hosts, directory):
    run = hosts.play("verify", gpufleet_verify_report_dir=directory)
    assert (run.returncode, hosts.asked()) == (2, set()), run.stdout
    assert "set gpufleet_verify_report_dir to a directory" in run.stdout


def test_a_failed_write_keeps_the_table_and_the_earlier_file(hosts, tmp_path):
    (tmp_path / "ci/verify.xml").mkdir(parents=True)
    (tmp_path / "ci/verify.json").write_text("earlier")
    run = hosts.play("verify", "--limit", "good", gpufleet_verify_report_dir="ci")
    assert (run.returncode, (tmp_path / "ci/verify.json").read_text()) == (2, "earlier"), run.stdout
    assert "1 passed" in run.stdout and "is not a regular file" in run.stdout
