"""What is on the disk when a switch commits, told from the order of its calls to the kernel."""

import os

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import tree

from .conftest import killed
from .test_tree import NEW, OLD, install


class Disk:
    """Calls `at_rename` and `at_unlink` first, which can ask what a power cut would lose just then."""

    def __init__(self, patch):
        self.synced, self.changed_folders = set(), {}
        self.at_rename = self.at_unlink = lambda *_: None
        for name in ("fsync", "rename", "mkdir", "unlink"):
            patch.setattr(os, name, self._watched(getattr(self, f"_{name}"), getattr(os, name)))

    @staticmethod
    def _watched(watch, real):
        return lambda *arguments, **named: (watch(*arguments), real(*arguments, **named))[1]

    def _fsync(self, descriptor):
        self.synced.add(inode := os.fstat(descriptor).st_ino)
        self.changed_folders.pop(inode, None)

    def _change(self, path):
        if os.path.isdir(folder := os.path.dirname(path)):
            self.changed_folders[os.stat(folder).st_ino] = folder

    def _mkdir(self, path, *_):
        self._change(path)

    def _rename(self, source, target):
        self.at_rename(str(source), str(target))
        self._change(source)
        self._change(target)

    def _unlink(self, path):
        self.at_unlink(str(path))

    def unsynced(self, records=False):
        there = (
            path
            for inode, path in self.changed_folders.items()
            if os.path.isdir(path) and os.stat(path).st_ino == inode
        )
        folders = (path for path in there if "/staged" not in path)
        return [path for path in folders if records or ".gpufleet" not in path]


@pytest.mark.parametrize("first", [True, False])
def test_files_and_folders_are_synced_before_the_commit(context, home, monkeypatch, first):
    if not first:
        install(context, home, OLD)
    disk, seen = Disk(monkeypatch), []

    def at_rename(source, target):
        if target.endswith("/work/0"):  # the old release starts to leave, so the way back must be there
            assert disk.unsynced(records=True) == []
        if target.endswith(".gpufleet/toolkit.json"):
            files = [home / name for name, content in NEW.items() if isinstance(content, bytes)]
            assert ([path for path in files if path.stat().st_ino not in disk.synced], disk.unsynced()) == ([], [])
            seen.append("commit")

    def at_unlink(path):
        if path.endswith("journal.json"):  # the old release is deleted next
            assert disk.unsynced(records=True) == []
            seen.append("end")

    disk.at_rename, disk.at_unlink = at_rename, at_unlink
    install(context, home, NEW, "2")
    assert seen == ["commit", "end"]


def test_an_undone_switch_is_synced_before_its_journal_goes(context, home, monkeypatch):
    install(context, home, OLD)
    assert killed(lambda: install(context, home, NEW, "2"), 9)
    disk, seen = Disk(monkeypatch), []
    disk.at_unlink = lambda path: seen.append(disk.unsynced()) if path.endswith("journal.json") else None
    with tree.staging(context, str(home), 0):
        pass
    assert seen == [[]]
