"""After `--check --diff` on the fresh host."""

import re


def test_check_mode_reported_changes(scratch, node):
    recap = (scratch / "ansible.log").read_text().rpartition("PLAY RECAP")[2]
    plain = re.sub(r"\x1b\[[0-9;]*m", "", recap)
    assert re.search(rf"{node.name} +: ok=\d+ +changed=[1-9]", plain), plain


def test_check_mode_changed_nothing(fresh, now):
    assert now == fresh
