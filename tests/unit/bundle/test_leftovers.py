"""What a killed build or push leaves on a host."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle import build
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import scratch
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.disk import Lock
from ansible_collections.gpufleet.nvidia.plugins.module_utils._uninstall import cache_removal as downloads

from tests.unit.prefix.conftest import write_tree

from .test_files import sha256, tree

GONE = 5000000  # above the kernel's highest pid
OUTBOX = "bundle-for-ubuntu-24.04-x86_64"
LEFT = {f"{OUTBOX}/{sha256(b'deb')}": b"deb", f"{OUTBOX}/.fetch-abcdefgh/a.deb": b"d", f"{OUTBOX}/.lock": b""}


@pytest.fixture(autouse=True)
def own_places(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "TOP", str(tmp_path))
    monkeypatch.setattr(downloads, "default_cache", lambda: str(tmp_path / "usual"))


def session(cache, **work):
    return SimpleNamespace(
        params={"work": work},
        context=SimpleNamespace(cache=str(cache), lock_timeout=0),
        host=SimpleNamespace(system=SimpleNamespace(distribution="ubuntu", release="24.04", architecture="x86_64")),
        ledger=SimpleNamespace(act=lambda _, work: work(), do=lambda work: work(), warnings=[], machine=Machine()),
        result={},
    )


def test_uninstall_removes_the_folders_of_killed_runs_and_no_others(tmp_path):
    live, inbox, used = (os.path.basename(make()) for make in (scratch.new_folder, *[scratch.new_inbox_name] * 2))
    stays = {
        f"{live}/lists": b"1",
        f"{used}/notes": b"2",
        "gpufleet-stage-9999999-notes/a": b"3",
        f"data/{'0' * 16}-a": b"4",
    }
    write_tree(
        tmp_path, {**stays, f"{inbox}/{'0' * 16}-a.deb": b"", f"gpufleet-stage-{GONE}-abcdefgh/local/a.deb": b""}
    )
    Path(scratch.new_inbox_name()).symlink_to("data")
    downloads.remove_downloads(session(tmp_path).ledger, str(tmp_path / "cache"), {})
    assert tree(tmp_path) == stays and len(os.listdir(tmp_path)) == 5


def test_uninstall_removes_what_a_killed_build_had_gathered(tmp_path):
    write_tree(tmp_path, LEFT)
    downloads.remove_downloads(session(tmp_path).ledger, str(tmp_path), {})
    assert os.listdir(tmp_path) == []


def test_a_builder_keeps_its_files_for_another_build_and_then_removes_only_its_own(tmp_path):
    write_tree(tmp_path, {**LEFT, f"{OUTBOX}/notes": b"notes"})
    with Lock(str(tmp_path / OUTBOX / ".lock"), 0):
        with pytest.raises(Refusal, match="Another run"):
            build.build(session(tmp_path, requests={"ubuntu-24.04-x86_64": []}, looks_only=False))
        build.build(session(tmp_path, is_fetched=True))
        assert set(LEFT) < set(tree(tmp_path))
    build.build(session(tmp_path, is_fetched=True))
    assert tree(tmp_path) == {f"{OUTBOX}/notes": b"notes"}
