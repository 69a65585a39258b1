"""The machine's Path, CUDA_PATH and CUDA_PATH_VX_Y, and our record of what we changed in them."""

from __future__ import annotations

import json
import ntpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._errors import Refusal
from ...module_utils._stored import DAMAGE
from ...module_utils._version import major, numbers, series
from .paths import same, tidy

_FORMAT = 1
_DEFAULT, _PATH = "CUDA_PATH", "Path"
_RECORD = r"The value environment of HKLM\SOFTWARE\gpufleet"
_MAX_PATH_VARIABLE = 32767


class Environment:
    """Its methods change it here. `settings` has what the host must then write."""

    def __init__(self, answer: Mapping[str, Any], homes: Sequence[str]) -> None:
        """`homes` are those of the host's toolkits."""
        read = answer["variables"]
        self._read = {_PATH if name.lower() == "path" else name.upper(): value for name, value in read.items()}
        self._read_record, self._program_files = answer["environment"], answer["program_files"]
        self._values, self._homes = dict(self._read), list(homes)
        self._entries: list[str] = []  # that we added to Path
        self._set: dict[str, dict[str, Any]] = {}  # for each variable, its `value` and the `earlier` one
        if self._read_record:
            self._load(self._read_record)

    def is_default(self, home: str) -> bool:
        return same(self._expanded(self._values.get(_DEFAULT, "")), home)

    def names(self, home: str) -> bool:
        return any(same(self._expanded(value), home) for name, value in self._values.items() if name != _PATH)

    def first_of(self, folders: Sequence[str]) -> str | None:
        return next((folder for entry in self._path for folder in folders if same(self._expanded(entry), folder)), None)

    @property
    def changed_for(self) -> list[str]:
        """The homes for which we have changed something."""
        values = [row["value"] for row in self._set.values()]
        return list(dict.fromkeys([*values, *(re.sub(r"\\bin(\\x64)?$", "", entry) for entry in self._entries)]))

    def add(self, home: str, version: str, is_ours: bool, make_default: bool) -> None:
        """Another's toolkit gets only what it takes to be the default, and only where that is asked for."""
        self._homes.append(home)
        name, folders = f"{_DEFAULT}_V{series(version).replace('.', '_')}", _folders(home, version)
        if is_ours and not self._leads_somewhere(name):
            self._assign(name, home)
        if is_ours and not self._leads_somewhere(_DEFAULT):
            make_default = True
        if make_default and not self.is_default(home):
            self._assign(_DEFAULT, home)
        if make_default:
            self._put_first(home, folders)
        # An entry with %CUDA_PATH% leads here only until another toolkit is the default.
        lasting = [self._expanded(entry) for entry in self._path if f"%{_DEFAULT}%" not in entry.upper()]
        for folder in folders if is_ours or make_default else ():
            if not (any(same(entry, folder) for entry in lasting) if is_ours else self.first_of([folder])):
                self._insert(folder)

    def remove(self, home: str, remaining: Mapping[str, str]) -> None:
        """`remaining` has the versions of our other toolkits, by their homes."""
        was_default = self.is_default(home)
        for entry in [entry for entry in self._entries if _is_in(entry, home)]:
            self._take_out(entry)
        for name, row in list(self._set.items()):
            if same(row["value"], home):
                del self._set[name]
                if self._values.get(name) == row["value"]:
                    self._put(name, row["earlier"])
        if was_default and remaining and not self._leads_somewhere(_DEFAULT):
            newest = max(remaining, key=lambda other: numbers(remaining[other]))
            self.add(newest, remaining[newest], is_ours=True, make_default=True)
        elif was_default and not self.is_default(home):  # the earlier default's nvcc comes first again
            for entry in [entry for entry in self._entries if not _is_in(entry, self._values.get(_DEFAULT, ""))]:
                self._take_out(entry)
                self._insert(entry)

    def settings(self) -> list[dict[str, Any]]:
        """Our record is written before it is needed, and dropped after the variables are back."""
        names = sorted(name for name in {*self._read, *self._values} if self._read.get(name) != self._values.get(name))
        rows = [("variables", name, self._read.get(name), self._values.get(name)) for name in names]
        record = {"format": _FORMAT, "path_entries": self._entries, "variables": self._set}
        text = json.dumps(record, sort_keys=True) if self._entries or self._set else None
        if text != self._read_record:
            grows = len(text or "") > len(self._read_record or "")
            rows.insert(0 if grows else len(rows), ("ours", "environment", self._read_record, text))
        return [dict(zip(("key", "name", "before", "after"), row)) for row in rows]

    def _load(self, text: str) -> None:
        try:
            record = json.loads(text)
            if record["format"] > _FORMAT:
                raise Refusal(f"{_RECORD} was written by a newer release.", "Update gpufleet.nvidia.")
            self._entries = [str(entry) for entry in record["path_entries"]]
            rows = record["variables"].items()
            self._set = {name: {"value": str(row["value"]), "earlier": row["earlier"]} for name, row in rows}
        except DAMAGE:
            raise Refusal(f"{_RECORD} is damaged.", "Restore it from a backup.") from None

    @property
    def _path(self) -> list[str]:
        return self._values[_PATH].split(";") if _PATH in self._values else []

    def _expanded(self, text: str) -> str:
        known = {"PROGRAMFILES": self._program_files, **self._values}
        for __ in range(2):  # Path may name CUDA_PATH, which may name CUDA_PATH_VX_Y
            text = re.sub(r"%(\w+)%", lambda found: known.get(found[1].upper(), found[0]), text)
        return text

    def _leads_somewhere(self, name: str) -> bool:
        return any(same(self._expanded(self._values.get(name, "")), home) for home in self._homes)

    def _put(self, name: str, value: str | None) -> None:
        if value is None:
            self._values.pop(name, None)
        else:
            self._values[name] = value

    def _assign(self, name: str, home: str) -> None:
        now, noted = self._values.get(name), self._set.get(name)
        self._set[name] = {"value": home, "earlier": noted["earlier"] if noted and noted["value"] == now else now}
        self._put(name, home)

    def _put_first(self, home: str, folders: Sequence[str]) -> None:
        """Before the other toolkits, and never before more than that. A site's own entry stays, so ours repeats it."""
        others = [ntpath.join(other, "bin") for other in self._homes if not same(other, home)]
        for folder in folders:
            if self.first_of([folder, *others]) in others:
                self._take_out(folder)
                path = [self._expanded(entry) for entry in self._path]
                self._insert(
                    folder, min(at for at, entry in enumerate(path) if any(same(entry, row) for row in others))
                )

    def _insert(self, folder: str, position: int | None = None) -> None:
        path = self._path
        end = len(path) - (path[-1:] == [""])  # a closing semicolon stays last
        path.insert(end if position is None else position, folder)
        if len(text := ";".join(path)) > _MAX_PATH_VARIABLE:
            raise Refusal(f"The machine's Path would exceed {_MAX_PATH_VARIABLE} characters.", "Shorten it.")
        self._put(_PATH, text)
        self._entries = sorted({*self._entries, folder})

    def _take_out(self, folder: str) -> None:
        if folder in self._entries:
            self._entries.remove(folder)
            if folder in (path := self._path):
                path.remove(folder)
                self._put(_PATH, ";".join(path) if path else None)


def _folders(home: str, version: str) -> list[str]:
    """CUDA 13 has moved its DLLs."""
    return [ntpath.join(home, "bin"), *[ntpath.join(home, "bin", "x64")] * (major(version) >= 13)]


def _is_in(entry: str, home: str) -> bool:
    return any(same(entry, ntpath.join(tidy(home), folder)) for folder in ("bin", r"bin\x64"))
