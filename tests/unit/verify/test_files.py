"""The results as JSON and as JUnit XML."""

import json
from xml.etree import ElementTree

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.model import Verdict, sum_up
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary.outcomes import Outcome, outcome_of
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary.verify import write_files

from .test_interface import copying

HOSTS = {
    "good": outcome_of("good", copying(55, 48)),
    "slow": outcome_of("slow", copying(20)),
    "login": outcome_of("login", sum_up([Verdict("skipped", "No GPU.").of("kernel", "this host")])),
    "sick": outcome_of("sick", sum_up([Verdict("failed", "Lost.", "Reboot.").of("driver", "this host")] * 2)),
    "typo": outcome_of("typo", {"checks": [], "passed": False, "failures": ["timeout is 0."]}),
    "down": outcome_of("down", {"unreachable": True, "msg": "No route"}),
    "earlier": Outcome("earlier", {}, "unreachable"),
    "switch": Outcome("switch", {}, "skipped", "a network device"),
}


def written(directory, hosts):
    as_json, as_xml = write_files(list(hosts), directory)
    return json.loads(as_json.read_text()), ElementTree.parse(as_xml).getroot()


def counts(element):
    return [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_every_kind_of_host_is_in_both_files(tmp_path):
    data, suites = written(tmp_path, HOSTS.values())
    assert {row["name"]: (row["result"], counts(suite)) for row, suite in zip(data["hosts"], suites)} == {
        "good": ("passed", [2, 0, 0, 0]),
        "slow": ("passed, but slow", [1, 0, 0, 0]),
        "login": ("nothing checked", [1, 0, 0, 1]),
        "sick": ("failed", [2, 2, 0, 0]),
        "typo": ("failed", [1, 0, 1, 0]),
        "down": ("unreachable", [1, 0, 1, 0]),
        "earlier": ("unreachable", [1, 0, 1, 0]),
        "switch": ("skipped", [1, 0, 0, 1]),
    }
    assert (data["format"], data["totals"]["failed"], counts(suites)) == (1, 2, [10, 2, 3, 2])
    assert data["hosts"][0]["checks"] == HOSTS["good"].result["checks"]
    assert "20 GB/s" in data["hosts"][1]["warnings"][0] == suites[1].findtext("system-out")
    assert [case.get("name") for case in suites[3]] == ["driver: this host", "driver: this host (2)"]
    assert suites.find(".//failure").get("message") == "Lost. Fix: Reboot."
    assert [error.text for error in suites.iter("error")] == ["timeout is 0.", "No route", "unreachable"]


@pytest.mark.parametrize(
    ("names", "passed"),
    [("slow login switch", True), ("good sick", False), ("good down", False), ("login", False), ("", False)],
)
def test_the_fleet_passes_only_if_something_was_checked(tmp_path, names, passed):
    assert written(tmp_path, map(HOSTS.get, names.split()))[0]["passed"] is passed


def test_a_programs_output_stays_text(tmp_path):
    reason = '\x1b[31m<a b="&">]]>\x00\udc80 é'
    data, suites = written(tmp_path, [outcome_of("a", sum_up([Verdict("failed", reason).of("toolkit", reason)]))])
    assert data["hosts"][0]["checks"][0]["reason"] == reason
    assert suites.find(".//failure").text == '?[31m<a b="&">]]>?? é'
