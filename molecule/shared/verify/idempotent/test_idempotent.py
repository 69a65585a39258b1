"""After the second run. Molecule itself has checked that it reported no change."""

import pytest


def test_second_run_made_no_request(lab):
    if lab.real:
        pytest.skip("there is no mirror to keep a log")
    assert lab.mirror.requests() == []
