"""Changes a host's system, and notes each change in the install record before it is made."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Optional

from .._formats.install_record import Entry, InstallRecord, load_record
from .._probe.machine import Machine
from .._probe.recorded import RECORD_PATH
from . import files
from .change_set import ChangeSet
from .ledger_files import UNKNOWN, File, edit_can_stay, keyed_digest, link, looks_as_released, read_file, write_file
from .shell import Result, Shell

_SECRET_PATH = f"{os.path.dirname(RECORD_PATH)}/digest.key"
_DIRECTORY = "directory"
_LINK, _COPY = "link:", "copy:"  # before a path in `displaced`: it holds a link's target, or the name of a copy

Setting = tuple[str, str, Optional[File]]  # a component, a path, and what goes there: None drops it


@dataclass
class SoFar:
    """What this run has done that a later step depends on. After a dry run, the host does not show it."""

    loaded_module: bool = False
    unloaded_module: bool = False
    stopped_units: set[str] = field(default_factory=set)
    generated_specs: set[str] = field(default_factory=set)
    state_changes: set[tuple[str, bool]] = field(default_factory=set)  # a path, and whether it was removed
    left_out_for_kernel: set[str] = field(default_factory=set)  # optional packages that would bring another kernel
    # By bus id, the profiles of the MIG devices that a GPU is to have. None: MIG is turned off.
    mig_layouts: dict[str, list[str] | None] = field(default_factory=dict)
    mig_is_unknown: bool = False  # a GPU gets a layout, and tells its profiles only once MIG is on


class Ledger(ChangeSet):
    def __init__(self, machine: Machine, shell: Shell, dry: bool) -> None:
        self.machine = machine
        self.shell = shell
        self.dry = dry
        self.changes: list[str] = []
        self.diffs: list[dict[str, str]] = []
        self.warnings: list[str] = []
        self.not_ours: dict[str, str] = {}  # the warnings of `leave_alone`, with their places
        self.so_far = SoFar()
        stored = read_file(self.machine, RECORD_PATH, follow=True)
        self.record = load_record(stored.data.decode("utf-8", "replace"), RECORD_PATH) if stored else InstallRecord()
        self._saved = self.record.dumps()
        self.predicted: dict[str, File | None] = {}
        self.settings: list[Setting] = []  # each put and drop that had something to do
        self._undo: list[tuple[str, File | None, files.Attributes | None]] = []

    def new_dry_run(self) -> Ledger:
        """Starts from the record as it is stored now."""
        return Ledger(self.machine, self.shell, dry=True)

    def act(self, change: str, action: Callable[[], object]) -> None:
        self.changes.append(change)
        self.save()
        self.do(action)

    def run(self, program: str, *arguments: str) -> Result:
        """For a command that changes the host, and needs no line of its own in the report. A dry run succeeds."""
        return self.do(self.shell.run, program, *arguments) or Result(0, "", "")

    def leave_alone(self, what: str, place: str = "", whose: str = "") -> None:
        """Warns that a removal keeps something."""
        warning = f"{what} was not installed by gpufleet.nvidia{whose}, so it stays."
        self.warnings.append(warning)
        self.not_ours[warning] = place

    def note_unload(self, module: str) -> None:
        self.changes.append(f"unload {module}")
        self.so_far.unloaded_module = True

    def mark(self) -> tuple[int, str]:
        """Differs from an earlier one if anything was done or recorded since."""
        return len(self.changes), self.record.dumps()

    def show(self, title: str, before: str, after: str) -> None:
        self.diffs.append({"before_header": title, "after_header": title, "before": before, "after": after})

    def save(self) -> None:
        if self.dry or (text := self.record.dumps()) == self._saved:
            return
        self._write_state(RECORD_PATH, text if self.record.in_use else None)
        if not self.record.in_use:
            self._write_state(_SECRET_PATH, None)
        self._saved = text

    def put_state(self, change: str, path: str, text: str | None) -> None:
        """Writes one of our own JSON files, or with None removes it."""
        if not (self.dry and (path, text is None) in self.so_far.state_changes):
            self.act(change, lambda: self._write_state(path, text))
            self.so_far.state_changes.add((path, text is None))

    def _write_state(self, path: str, text: str | None) -> None:
        """Readable by all, as the facts need no root."""
        write_file(self.machine.path(path), None if text is None else File(text.encode()))
        self.remove_if_empty(os.path.dirname(path))

    def current(self, path: str, follow: bool = True) -> File | None:
        return self.predicted[path] if path in self.predicted else read_file(self.machine, path, follow)

    def would_change(self, path: str, file: File) -> bool:
        present = self.current(path, follow=not file.is_link)
        if present is None:
            return True
        if present.is_link and not file.is_link:
            return self.machine.resolve(path) != os.devnull  # masked
        if present.data == file.data:
            return file.private and not present.private
        recorded = {entry.files.get(path) for entry in self.record.components.values()} - {UNKNOWN}
        return self._digest(file) not in recorded or not edit_can_stay(path, present, file)

    def put(self, component: str, path: str, file: File) -> bool:
        """What was there comes back with `drop`. An edit of our file stays in force if it can, or else in a copy."""
        entry, present = self.record.entry(component), self.current(path, follow=not file.is_link)
        if not self.would_change(path, file):
            if path in entry.files and present and present.data == file.data and not self.dry:
                entry.files[path] = self._digest(file, to_record=True)  # an earlier release or run had not got so far
            return False
        if present and path not in entry.files:
            self._displace(entry, path, present, file)
        elif present and present.data != file.data and not self._is_ours(entry, path, present):
            name = self._keep_copy(path, present)
            self.warnings.append(f"{path} was edited, and has to be written again. The edited file is kept as {name}.")
        folder = os.path.dirname(path)
        while not self.machine.lexists(folder):
            entry.files[folder], folder = _DIRECTORY, os.path.dirname(folder)
        digest = self._digest(file, to_record=True)
        # Both, until it is written: the next run must not take what an interruption leaves for an edit.
        entry.files[path] = f"{digest} {self._digest(present, to_record=True)}" if present else digest
        self.settings.append((component, path, file))
        self._write(path, file)
        entry.files[path] = digest
        self.save()
        return True

    def put_all(self, settings: Iterable[Setting]) -> None:
        for component, path, file in settings:
            self.put(component, path, file) if file else self.drop(component, path)

    def drop(self, component: str, path: str) -> None:
        """Takes back a file that we wrote, unless someone has edited it."""
        entry = self.record.entry(component)
        if path not in entry.files:
            return
        self.settings.append((component, path, None))
        if entry.files[path] != _DIRECTORY:
            self._give_back(entry, path)
        else:
            self.remove_if_empty(path)
        del entry.files[path]
        for kind in ("", _LINK, _COPY):
            entry.displaced.pop(kind + path, None)

    def drop_all(self, component: str) -> None:
        for path in sorted(self.record.entry(component).files, reverse=True):
            self.drop(component, path)

    def _digest(self, file: File, to_record: bool = False) -> str:
        if not file.private:
            return file.digest
        if to_record and not self.dry and not self.machine.exists(_SECRET_PATH):
            files.write(self.machine.path(_SECRET_PATH), os.urandom(32), private=True)
        return keyed_digest(file, self.machine.read_bytes(_SECRET_PATH))

    def _is_ours(self, entry: Entry, path: str, present: File) -> bool:
        recorded = entry.files.get(path, "").split()
        if UNKNOWN not in recorded:
            return present.digest in recorded or self._digest(File(present.data, 0o600)) in recorded
        # A signing key has no header. It is ours while its certificate is.
        pair = [name for name in entry.files if name != path and name.rpartition(".")[0] == path.rpartition(".")[0]]
        return looks_as_released(present) or any(
            (other := read_file(self.machine, name)) is not None and other.digest == entry.files[name] for name in pair
        )

    def _displace(self, entry: Entry, path: str, present: File, file: File) -> None:
        if present.is_link:
            entry.displaced[_LINK + path] = present.data.decode()
        elif present.private or file.is_link or file.mode != File.mode:  # the text alone would not do, or is a secret
            entry.displaced[_COPY + path] = self._keep_copy(path, present)
        else:
            entry.displaced[path] = present.data.decode("utf-8", "surrogateescape")

    def _displaced(self, entry: Entry, path: str) -> File | None:
        if _LINK + path in entry.displaced:
            return link(entry.displaced[_LINK + path])
        if _COPY + path in entry.displaced:
            return self.current(entry.displaced[_COPY + path])
        return File(entry.displaced[path].encode("utf-8", "surrogateescape")) if path in entry.displaced else None

    def _give_back(self, entry: Entry, path: str) -> None:
        earlier, saved = self._displaced(entry, path), entry.displaced.get(_COPY + path)
        present = self.current(path, follow=False)
        is_our_link = present is not None and present.is_link and self._is_ours(entry, path, present)
        if earlier and not earlier.is_link and not is_our_link:  # we wrote through their link
            present = self.current(path)
        if present and not self._is_ours(entry, path, present) and not (earlier and earlier.data == present.data):
            warning = f"{path} was edited after we wrote it, so it stays."
            if earlier and not earlier.is_link:
                warning += f" The file from before we came is kept as {saved or self._keep_copy(path, earlier)}."
            self.warnings.append(warning)
            return
        if is_our_link and earlier and not earlier.is_link:
            self._write(path, None)
        if present or earlier:
            self._write(path, earlier, self._attributes(saved) if saved else None)
        if saved and earlier:
            self._write(saved, None)

    def _keep_copy(self, path: str, file: File) -> str:
        """As a change like any other, so that a dry run plans it and a savepoint takes it back."""
        name = files.copy_name(path, file.data, root=self.machine.root)
        if not self.machine.lexists(name):
            self._write(name, File(file.data, file.mode & 0o666), self._attributes(path))
        return name

    def _write(self, path: str, file: File | None, like: files.Attributes | None = None) -> None:
        present = self.current(path, follow=bool(file and not file.is_link))
        real = self.machine.path(path)
        self._undo.append((real, present, self._attributes(path)))
        self.show(path, str(present or ""), str(file or ""))
        self.act(f"{'write' if file else 'remove'} {path}", lambda: write_file(real, file, like, follow=True))
        if self.dry:
            self.predicted[path] = file

    def savepoint(self) -> Callable[[], None]:
        """Returns the way back to the files and the record as they are now."""
        record, marks = copy.deepcopy(self.record.components), (len(self._undo), len(self.changes), len(self.diffs))

        def restore() -> None:
            for step in reversed(self._undo[marks[0] :]):
                write_file(*step, follow=True)
            for entry in self.record.components.values():
                for path in sorted(entry.files, reverse=True):
                    if entry.files[path] == _DIRECTORY:
                        self.remove_if_empty(path)
            del self._undo[marks[0] :], self.changes[marks[1] :], self.diffs[marks[2] :]
            self.record.components = record
            self.save()

        return restore

    def remove_if_empty(self, directory: str) -> None:
        with contextlib.suppress(OSError):
            self.do(os.rmdir, self.machine.path(directory))

    def _attributes(self, path: str) -> files.Attributes | None:
        return files.read_attributes(self.machine.path(path)) if self.machine.is_file(path) else None
