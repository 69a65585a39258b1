"""Playbooks that were written against a release keep working."""

from pathlib import Path

from tools.interface import ROOT, interface


def test_the_public_interface_is_the_pinned_one(monkeypatch):
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(ROOT / "build/collections"))
    pinned, present = set(Path(__file__).with_name("interface.txt").read_text().splitlines()), set(interface())
    assert sorted(pinned - present) == [], "These were released, and are gone or changed."
    assert sorted(present - pinned) == [], "These are new. Run `make docs` to pin them."
