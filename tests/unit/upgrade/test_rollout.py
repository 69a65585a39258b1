"""Batches, the failure budget and the closing table."""

import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout import reports
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.batches import (
    make_batches,
    make_repair_batches,
    read_budget,
    read_max_sick,
    read_sizes,
)
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._rollout.progress import Progress
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary.upgrade import closing_table


def stack(driver):
    return {"driver": {"installed_version": driver, "kernel_modules": "open"}, "toolkits": [], "cudnn": []}


def plan(kind="h100", work="upgrade", busy=False):
    answer = {"work": work, "kind": kind, "busy": busy, "before": stack("580.1"), "after": stack("590.1")}
    return reports.planned(answer, {}, {})


@pytest.mark.parametrize(
    ("typed", "sizes"),
    [(4, [4]), (" 4", [4]), ("10%", [5]), ("1%", [1]), (0, [50]), ([1, "50%"], [1, 25]), ("[2, '10 %']", [2, 5])],
)
def test_sizes_are_read_as_people_type_them(typed, sizes):
    assert read_sizes(typed, 50) == sizes


@pytest.mark.parametrize("typed", [-1, "few", "", None, True, 1.5, "101%", {"a": 1}, [], "1e3"])
def test_bad_amounts_are_refused(typed):
    for read in (read_sizes, read_budget):
        with pytest.raises(Refusal, match="Fix: Give a count"):
            read(typed, 10)


def test_a_share_of_failures_is_rounded_down():
    assert [read_budget(typed, 19) for typed in ("5%", "10%", "3", 0)] == [0, 1, 3, 0]


def test_every_node_goes_once_and_after_a_canary_of_its_kind():
    chance = random.Random(7)
    for _ in range(200):
        plans = {
            f"n{number}": plan(chance.choice("abc"), chance.choice(["upgrade"] * 9 + ["resume"]), chance.random() < 0.5)
            for number in range(chance.randrange(30))
        }
        sizes = [chance.randint(1, 5) for _ in range(chance.randint(1, 3))]
        batches = make_batches(plans, sizes)
        assert sorted(host for batch in batches for host in batch.hosts) == sorted(plans)
        assert [batch.role for batch in batches] == sorted(
            (batch.role for batch in batches), key=["interrupted", "canary", "batch"].index
        )
        canaries = [plans[host] for batch in batches if batch.role == "canary" for host in batch.hosts]
        fresh = [row for row in plans.values() if row["work"] == "upgrade"]
        assert sorted(row["kind"] for row in canaries) == sorted({row["kind"] for row in fresh})
        for canary in canaries:
            assert canary["busy"] == all(row["busy"] for row in fresh if row["kind"] == canary["kind"])
        for number, batch in enumerate(batch for batch in batches if batch.role == "batch"):
            assert len(batch.hosts) <= sizes[min(number, len(sizes) - 1)]


@pytest.fixture
def start(tmp_path):
    def start(budget, size=1, **others):
        plans = {**{name: plan() for name in "abcde"}, **others}
        progress = Progress(tmp_path / "run")
        progress.start(plans, make_batches({name: row for name, row in plans.items() if row["work"]}, [size]), budget)
        return progress

    return start


def take(progress, hosts, failing=""):
    """Returns those that were let in."""
    admitted = ""
    for host in hosts:
        if progress.admit(host):
            admitted += host
            progress.record(host, {"error": "No." if host in failing else None, "notes": [], "outcome": "unchanged"})
    return admitted


def test_the_budget_is_for_the_whole_run(start):
    assert take(start(budget=1), "abcde", failing="bd") == "abcd"
    assert take(start(budget=2), "abcde", failing="bd") == "abcde"
    assert take(start(budget=0, size=4), "abcde", failing="b") == "ab"


def test_a_canary_has_no_budget(start):
    assert take(start(budget=9), "abcde", failing="a") == "a"


def test_a_refused_node_counts_and_an_interrupted_one_is_still_finished(start):
    others = {"x": reports.planned({"failed": True, "msg": "No room."}, {}, {}), "y": plan(work="resume")}
    assert take(start(budget=0, **others), "yabcde") == "y"
    assert take(start(budget=1, **others), "yabcde") == "yabcde"


def test_a_bundle_that_fails_one_node_has_no_budget(start):
    unserved = reports.planned({"failed": True, "msg": "It lacks headers.", "bundle": {}}, {}, {})
    assert take(start(budget=9, x=unserved, y=plan(work="resume")), "yabcde") == "y"


def test_a_node_that_never_reports_counts_once_its_batch_is_over(start):
    progress = start(budget=0, size=2)
    assert take(progress, "a") == "a"
    assert progress.admit("b")
    assert take(progress, "cde") == "c"
    lines = closing_table(progress.reports(), progress.stopped_because(), check_mode=False)
    assert "The rollout stopped: 1 node failed (b), and gpufleet_upgrade_max_failures allows 0." in lines
    assert [line.split() for line in lines[-4::3]] == [
        ["b", "580.1", "open", "?", "lost", "-"],
        ["e", "580.1", "open", "580.1", "open", "not", "started", "-"],
    ]


@pytest.mark.parametrize(
    ("kernel", "rebooted", "last", "advises"),
    [
        ("6.8.0-51-generic", True, {"lost": True}, True),
        ("6.8.0-51-generic", False, {"lost": True}, False),
        ("6.8.0-51-generic", True, {"stuck": "GPU 1 is wrong."}, False),
        (None, True, {"lost": True}, False),
    ],
)
def test_a_node_that_is_lost_on_a_new_kernel_is_told_the_way_back(start, kernel, rebooted, last, advises):
    progress = start(budget=0, a={**plan(), "before": {**stack("580.1"), "kernel": kernel}})
    assert progress.admit("a")
    if rebooted:
        progress.keep_notes("a", ())
    progress.record("a", reports.ended({"next": "drain", "drains": True}, last, {}, {}, ["Timed out."]))
    text = " ".join(" ".join(closing_table(progress.reports(), None, check_mode=False)).split())
    assert "Timed out." in text
    assert (f"power cycle it. It then starts its old kernel {kernel}. Then run again" in text) == advises


def test_a_node_that_was_not_returned_is_a_failure_whatever_it_says():
    begun, last = {"next": "drain", "drains": True}, {"next": "return", "outcome": "upgraded"}
    report = reports.ended(begun, last, {}, {}, ["scontrol failed."])
    assert (report["outcome"], report["error"], report["out"]) == ("failed", "scontrol failed.", True)


@pytest.mark.parametrize(
    ("last", "tells", "state"),
    [
        ({"next": "return"}, True, "in_service"),
        ({"next": "stop", "stuck": "GPU 1 is wrong."}, True, "closed"),
        ({"failed": True, "lost": True}, True, "closed"),
        ({"failed": True, "msg": "Another run holds it."}, False, "closed"),
    ],
)
def test_what_the_scheduler_is_told(last, tells, state):
    review = reports.reviewed({"next": "drain", "drains": True}, last, ["The drain failed."])
    assert (review["tells_scheduler"], review["state"], review["resumes"]) == (tells, state, state == "in_service")
    assert review["reason"] == f"failed: {last.get('stuck', 'The drain failed.')}"


def test_a_node_that_refuses_to_begin_is_left_as_it_is():
    begun = {"failed": True, "msg": "The plan no longer holds."}
    review = reports.reviewed(begun, begun, [])
    assert (review["tells_scheduler"], review["is_fit"], review["errors"]) == (False, False, [begun["msg"]])


def test_a_host_without_python_has_no_error_and_an_unread_one_has():
    old = reports.planned({"failed": True, "rc": 127, "module_stdout": "/usr/bin/python3: not found"}, {}, {})
    assert (old["outcome"], old["error"]) == ("skipped: Its Python was not found", None)
    unread = reports.planned({"skipped": True}, {}, {"status": "unreachable", "message": "No route."})
    assert (unread["outcome"], unread["error"]) == ("unreachable", "No route.")


def test_a_node_that_someone_has_drained_is_the_last_choice_for_a_canary():
    faulty = reports.planned({"work": "upgrade", "kind": "h100", "busy": False}, {"drained_by_others": "Xid 79"}, {})
    assert make_batches({"faulty": faulty, "working": plan(busy=True)}, [1])[0].hosts == ["working"]


def test_a_node_that_fails_a_check_already_is_the_last_choice_for_a_canary():
    faulty = reports.planned({"work": "upgrade", "kind": "h100", "busy": False, "faulty": True}, {}, {})
    assert make_batches({"faulty": faulty, "working": plan(busy=True)}, [1])[0].hosts == ["working"]


def test_a_broken_node_with_nothing_to_upgrade_fails_and_counts(start):
    broken = reports.planned({"work": None, "unhealthy": "It has no driver."}, {}, {})
    assert (broken["outcome"], broken["error"]) == ("unhealthy", "It has no driver.")
    assert [take(start(budget=budget, x=broken), "abcde") for budget in (0, 1)] == ["", "abcde"]


@pytest.mark.parametrize(
    ("host", "last", "budget", "goes_on"),
    [
        ("y", {"old_fault": True}, 1, True),
        ("y", {"old_fault": True}, 0, False),
        ("y", {"old_fault": True, "error": "The new driver failed."}, 1, False),
        ("y", {}, 1, False),
        ("a", {"old_fault": True}, 1, False),
    ],
)
def test_an_old_fault_stops_a_rollout_as_a_canary_and_later_only_counts(start, host, last, budget, goes_on):
    progress = start(budget=budget, y=plan(work="resume"))
    report = reports.ended({"next": "drain", "drains": True}, {"stuck": "GPU 1 is wrong.", **last}, {}, {}, [])
    assert (report["outcome"], report["out"]) == ("failed", True)
    progress.record(host, report)
    assert progress.admit("b") == goes_on


def test_a_step_outside_a_rollout_is_refused(tmp_path):
    with pytest.raises(Refusal, match="No rollout has been planned"):
        Progress(tmp_path).admit("a")


def test_a_repair_reboots_one_node_before_the_others_and_keeps_to_the_batch_size():
    plans = {host: {"work": "resume", "reboots": host != "c"} for host in "abcde"}
    assert [batch.hosts for batch in make_repair_batches(plans, [2])] == [["a", "c"], ["b", "d"], ["e"]]


def test_a_node_that_is_lost_stops_a_repair_and_one_that_stays_out_does_not(tmp_path):
    progress, plans = Progress(tmp_path), {host: {"reboots": False} for host in "abc"}
    progress.start(plans, make_repair_batches(plans, [3]), None)
    begun = {"next": "drain", "drains": True}
    for host, last in {"a": {"held_as": "needs hardware"}, "b": {"lost": True}}.items():
        assert progress.admit(host)
        progress.record(host, reports.ended(begun, last, {}, {}, ()))
    assert not progress.admit("c")


def test_how_many_nodes_may_be_sick():
    assert [read_max_sick(None, total) for total in (1, 2, 3, 4, 5, 15, 16, 1000)] == [1, 1, 2, 2, 3, 3, 4, 250]
    assert [read_max_sick(typed, 10) for typed in ("1%", "50 %", " 7", "100%")] == [1, 5, 7, 10]
