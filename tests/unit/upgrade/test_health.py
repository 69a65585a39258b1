"""What becomes of a node after its switch, by what its checks said before and say now."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import health
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.journal import Baseline, CheckId, load_journal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.policy import Policy
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.model import Verdict

from .test_node import RUN, STORED

STATUSES = {"p": "passed", "f": "failed", "s": "skipped", "r": "failed"}
SHELL = SimpleNamespace(run=lambda _: SimpleNamespace(stdout=""))
BACK, HELD, UNCHECKED = Refusal, health.Unhealthy, health.Halt


@pytest.fixture
def behave(monkeypatch):
    def behave(node):
        """`node` is the driver's check, each GPU's, and the facts' errors. An r is a failure that is remembered."""
        driver, gpus, *problems = node.split()
        checks = [
            Verdict(STATUSES[letter], "So.", "Do that.", {"problem": "check_failed"} if letter == "r" else {}).of(*what)
            for letter, what in [
                (driver, ("driver", "this host")),
                *((gpu, ("kernel", f"GPU {number}")) for number, gpu in enumerate(gpus)),
            ]
        ]
        checks += [
            Verdict("failed", code, "Do.", {"problem": code}).of("driver", f"this host ({code})") for code in problems
        ]
        monkeypatch.setattr(health, "verify_host", lambda *_, **__: checks)
        monkeypatch.setattr(health, "driven_gpus", lambda machine: list(gpus))

    return behave


def verdict(journal, accept=(), notes=None):
    try:
        health.require_healthy(journal, SHELL, Policy(RUN, accept=accept), [] if notes is None else notes)
    except Refusal as refusal:
        return type(refusal), refusal.cause
    return None, ""


def reloaded(**changes):
    return replace(load_journal(STORED), **{"reloads": True, "baseline": Baseline(), **changes})


@pytest.mark.parametrize("undoing", [False, True])
@pytest.mark.parametrize(
    ("before", "after", "result", "words"),
    [
        ("p pp", "p pp", None, ""),
        ("p pf", "p pp", None, ""),
        ("f ss", "p pp", None, ""),
        ("p ps", "p ps", None, ""),  # as with MIG on and no instance
        ("p pf", "p pf", HELD, "kernel check of GPU 1"),
        ("p ff", "p ff", HELD, "kernel check of GPU 0"),
        ("p pf", "p pr", HELD, "kernel check of GPU 1"),
        ("f ss", "f ss", HELD, "driver check"),
        ("f ss", "p pf", HELD, "kernel check of GPU 1"),
        ("f ss", "p p", HELD, "has 1 GPUs, and had 2"),
        ("p pp gpu_memory_failed", "p pp gpu_memory_failed", HELD, "gpu_memory_failed"),
        ("p pf", "p pp gpu_memory_failed", HELD, "gpu_memory_failed"),
        ("p pp", "p pf", BACK, "kernel check of GPU 1"),
        ("p pf", "p ff", BACK, "kernel check of GPU 0"),
        ("p pp", "p pp fabric_not_ready", BACK, "fabric_not_ready"),
        ("p pp gpu_memory_failed", "f ss gpu_memory_failed", BACK, "driver check"),
        ("p pp", "p p", BACK, "has 1 GPUs, and had 2"),
        ("p pp", "p ss", UNCHECKED, "could not check it"),
        ("p pp", "p ps", UNCHECKED, "GPU 1"),
        ("p pf", "p ps", UNCHECKED, "GPU 1"),
        ("s ss", "s ss", UNCHECKED, "could not check it"),
    ],
)
def test_any_fault_holds_a_node_and_only_a_new_one_sends_it_back(behave, before, after, result, words, undoing):
    journal = reloaded(undoing=undoing)
    behave(before)
    health.note_baseline(journal, SHELL, Policy(RUN))
    behave(after)
    kind, cause = verdict(journal)
    assert kind is result
    assert words in cause


@pytest.mark.parametrize("reloads", [False, True])
def test_gpus_that_cannot_be_checked_are_refused_beforehand(behave, reloads):
    behave("s ss")
    with pytest.raises(Refusal, match="could not check"):
        health.known_faults(Policy(RUN), reloads)
    assert health.known_faults(Policy(RUN, accept=("unverified",)), reloads) == []


def test_accepting_an_unchecked_node_is_noted_and_excuses_no_fault(behave):
    journal, notes = reloaded(), []
    behave("s ss")
    assert verdict(journal, ("unverified",), notes)[0] is None
    assert "could not check it" in notes[0]
    behave("p pf")
    health.note_baseline(journal, SHELL, Policy(RUN))
    assert verdict(journal, ("unverified",))[0] is HELD


@pytest.mark.parametrize(
    ("faults", "after", "result"),
    [
        ([CheckId("kernel", "GPU 1")], "p pf", HELD),
        ([CheckId("driver", "this host")], "p pf", HELD),
        ([], "p pp gpu_memory_failed", HELD),
        ([], "p pf", BACK),
    ],
)
def test_the_baseline_of_the_first_release(behave, faults, after, result):
    behave(after)
    assert verdict(reloaded(baseline=Baseline(faults, is_noted=True)))[0] is result


@pytest.mark.parametrize(
    ("node", "accept", "words"),
    [
        ("p ps", (), None),
        ("p pf", (), "kernel check of GPU 1"),
        ("p pp gpu_memory_failed", ("unverified",), "gpu_memory_failed"),
        ("s ss", (), "could not check the driver"),
        ("s ss", ("unverified",), None),
    ],
)
def test_a_node_with_nothing_to_upgrade_is_checked(behave, node, accept, words):
    behave(node)
    fault = health.fault_of_untouched(Policy(RUN, accept=accept), dry=True)
    assert words in fault if words else fault is None
