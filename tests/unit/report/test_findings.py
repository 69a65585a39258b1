from dataclasses import astuple
from datetime import datetime

import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.text import render_text

from .sample import DOWN, facts, fleet_of, no_gpu, problem


def pool(prefix, size, found):
    return {f"{prefix}-{number}": found for number in range(size)}


def differences(hosts, **options):
    return [astuple(found) for found in fleet_of(hosts, **options).differences]


def test_totals_count_gpus_and_hosts():
    fleet = fleet_of({**pool("a", 2, facts()), "b-1": facts("v100", 4, None, ()), "c-1": no_gpu(), "d-1": DOWN})
    assert [astuple(total) for total in fleet.models] == [("H100", 16, 2, 16 * 81559), ("V100", 4, 1, 4 * 32768)]
    assert (fleet.drivers, fleet.toolkits) == ({"580.95.05": 2, "none": 1}, {"13.0.2": 2, "none": 1})
    assert [host.status for host in fleet.hosts] == ["ok", "ok", "ok", "no GPU", "unreachable"]


def test_the_odd_host_out_is_found():
    hosts = {**pool("a", 3, facts()), "a-7": facts(count=7), "a-8": DOWN}
    assert differences(hosts) == [("a-7", "a", "GPUs", "7x H100", "8x H100")]


def test_the_terminal_says_in_what_hosts_differ():
    hosts = {**pool("a", 4, facts()), "a-7": facts(count=7), "a-8": facts(count=7)}
    assert "Unlike their group a in GPUs (7x H100, where most have 8x H100): a-7, a-8" in render_text(fleet_of(hosts))


def test_a_host_without_gpus_differs_once():
    assert differences({**pool("a", 3, facts()), "a-7": no_gpu()}) == [("a-7", "a", "GPUs", "none", "8x H100")]


def test_an_even_split_has_no_odd_host():
    assert differences({**pool("a", 2, facts()), "a-7": facts("a100"), "a-8": facts("a100")}) == []


def test_the_smallest_group_decides_unless_groups_are_chosen():
    hosts = {**pool("site", 9, facts()), **pool("site.old", 3, facts("a100"))}
    assert differences(hosts) == []
    assert len(differences(hosts, compared_groups=["all"])) == 3


def test_groups_made_from_facts_hide_no_difference():
    hosts = {**pool("a", 9, facts()), **pool("a.gpu_driver_550", 3, facts(version="550.163.01"))}
    assert {found[1:3] for found in differences(hosts)} == {("a", "driver")}


@pytest.mark.parametrize(
    ("version", "today", "ended"),
    [
        ("580.95.05", "2028-06-30", []),
        ("580.95.05", "2028-07-01", [("580", "2028-06")]),
        ("550.163.01", "2026-12-01", [("550", None)]),
        ("418.39", "2026-12-01", [("418", None)]),
        ("990.1", "2026-12-01", []),
    ],
)
def test_end_of_life(version, today, ended):
    fleet = fleet_of({"a": facts(version=version)}, now=datetime.fromisoformat(today))
    assert [(row.branch, row.end_of_life) for row in fleet.ended_branches] == ended


def test_jetson_has_its_own_life_cycle():
    assert fleet_of({"a": facts(version="540.4.0", platform="jetson")}).ended_branches == []


def test_problems_go_by_severity_and_keep_each_fix():
    fleet = fleet_of(
        {
            **pool("a", 3, facts(problems=[problem("info", "note")])),
            "b": facts(problems=[problem("warning", "gcc", fix="Use 12."), problem("warning", "gcc", fix="Use 13.")]),
            "c": DOWN,
        }
    )
    assert [(total.code, total.hosts) for total in fleet.problems] == [("unreachable", 1), ("gcc", 1), ("note", 3)]
    assert [case.fix for case in fleet.problems[1].cases] == ["Use 12.", "Use 13."]
    assert [len(fleet.hosts_with(severity)) for severity in ("error", "warning", "info")] == [1, 2, 5]


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    "broken", ["text", {}, {**facts(), "gpus": [1]}, {**facts(), "driver": None}, {**facts(), "more": nested(40)}]
)
def test_misshapen_facts_cost_only_their_host(broken):
    assert [host.status for host in fleet_of({"a": broken, "b": facts()}).hosts] == ["failed", "ok"]
