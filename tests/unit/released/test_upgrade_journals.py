"""Journals that release 0.2.0 wrote on lab hosts. A node may be drained while the collection is updated."""

import json
from dataclasses import asdict

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.driver_choice import DriverChoice
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import health
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.journal import load_journal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.model import FAILED, Check

from .test_formats import SAMPLES, holds, stored

SWITCHING, CLOSED = "upgrade-journal-1-switching.json", "upgrade-journal-1-closed.json"


def journal(name):
    return load_journal((SAMPLES / name).read_text())


@pytest.mark.parametrize("name", [SWITCHING, CLOSED])
def test_it_opens_whole(name):
    assert holds(json.loads(journal(name).dumps()), stored(name))


def test_the_chosen_driver_is_still_understood():
    chosen = journal(SWITCHING).after.choices["driver"]
    assert chosen["version"] == "590.48.01"
    assert holds(asdict(DriverChoice(**chosen)), chosen)


@pytest.mark.parametrize(("bus_id", "is_new"), [("0000:25:00.0", False), ("0000:17:00.0", True)])
def test_a_check_that_failed_before_is_known_again(bus_id, is_new):
    check = Check("kernel", f"GPU {bus_id}", FAILED, "The result is wrong.", None, {}, bus_id)
    assert health._is_new(check, journal(SWITCHING).baseline) is is_new
