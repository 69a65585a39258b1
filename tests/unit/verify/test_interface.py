"""The module's options and the closing table."""

from dataclasses import asdict

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.verify import VERIFY
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.model import Options, Verdict, sum_up
from ansible_collections.gpufleet.nvidia.plugins.modules import cuda_verify
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary.outcomes import Outcome, outcome_of
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary.verify import table


def test_every_option_has_its_typed_setting():
    assert set(VERIFY) == set(asdict(Options()))


@pytest.mark.parametrize(
    "options",
    [
        {"timeout": 0},
        {"timeout": float("nan")},
        {"checks": []},
        {"python": "venv/bin/python"},
        {"frameworks": ["torch"]},
        {"checks": ["framework"]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(Refusal, match="Fix: "):
        cuda_verify.read_options(options)


def copying(*rates, name="H100", contended=False):
    figures = [{"name": name, "to_gpu_gb_s": rate, "from_gpu_gb_s": 50, "contended": contended} for rate in rates]
    return sum_up([Verdict("passed", "", None, row).of("bandwidth", f"GPU {n}") for n, row in enumerate(figures)])


def results(lines):
    rule = next(index for index, line in enumerate(lines) if line.startswith("---"))
    return {line.split()[0]: line.rsplit("  ", 1)[1] for line in lines[rule + 1 :]}


def test_a_gpu_is_compared_with_its_own_model_across_hosts():
    fleet = {"a": copying(55, 48), "b": copying(27), "c": copying(12, name="T4"), "d": copying(9, contended=True)}
    lines = table([outcome_of(*host) for host in fleet.items()]).lines
    assert results(lines) == {"a": "passed", "b": "passed, but slow", "c": "passed", "d": "passed"}
    assert lines[0] == "b:"
    assert "27 GB/s to the GPU against 48." in lines[1]


def test_every_kind_of_host_has_its_row():
    skipped = Verdict("skipped", "No GPU.").of("kernel", "this host")
    fleet = {
        "login": sum_up([skipped]),
        "builder": sum_up([skipped, Verdict("passed", "").of("toolkit", "CUDA")]),
        "sick": sum_up([Verdict("failed", "Lost.", "Reboot.").of("kernel", gpu) for gpu in ("GPU 0", "GPU 1")]),
        "typo": {"failed": True, "msg": "value of checks must be"},
        "down": {"unreachable": True, "msg": "No route"},
    }
    unread = Outcome("unread", {}, "unreachable", "No route")
    lines, errors = table([*(outcome_of(*host) for host in fleet.items()), unread])
    assert set(errors) == {"sick", "typo", "down", "unread"}
    assert results(lines) == {
        "login": "nothing checked",
        "builder": "passed, no GPU used",
        "sick": "failed",
        "typo": "failed",
        "down": "unreachable",
        "unread": "unreachable",
    }
    assert {"login, builder:", "down, unread:", "  kernel check of GPU 0, GPU 1: Lost. Fix: Reboot."} <= set(lines)
