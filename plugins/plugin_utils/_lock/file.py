"""Reads and writes a lockfile."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import yaml

from ...module_utils._errors import Refusal
from ...module_utils._formats.lockfile import FORMAT, LockedStack
from ...module_utils._stored import DAMAGE, from_stored
from ...module_utils._system.files import write

Entry = dict[str, Any]  # a LockedStack as it is stored

_MAX_BYTES = 10**6
_WORDS = ("version", "method", "kernel_modules", "sha256")
_HEADER = "# The exact GPU software for each kind of host. The playbook gpufleet.nvidia.lock writes this file.\n"
_RESTORE = "Restore it from Git. Or delete it, and run the playbook gpufleet.nvidia.lock."


class _Loader(yaml.BaseLoader):
    """Every value stays text, so that a 9.10 without quotes is not read as 9.1."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # a few of them can stand for a file of any size
            raise ValueError(f"line {self.peek_event().start_mark.line + 1} has an alias")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """A merge that kept both sides leaves a key twice, and YAML would take the last."""
        seen = set()
        for key, __ in node.value:
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1} repeats the key {key.value}")
            seen.add(key.value)
        mapping: dict[Any, Any] = super().construct_mapping(node, deep)
        return {key: str(value).strip().lower() if key in _WORDS else value for key, value in mapping.items()}


def read_lockfile(path: str) -> list[Entry]:
    try:
        with open(path, "rb") as file:
            return _entries(path, file.read(_MAX_BYTES + 1))
    except OSError as error:
        raise Refusal(
            f"The lockfile {path} cannot be read: {error.strerror}.",
            "Give gpufleet_lockfile as a file on the controller. The playbook gpufleet.nvidia.lock writes it.",
        ) from None


@lru_cache(maxsize=16)
def _entries(path: str, data: bytes) -> list[Entry]:
    if marker := re.search(rb"^(<{7}|={7}|>{7})", data, re.MULTILINE):
        line = data.count(b"\n", 0, marker.start()) + 1
        raise Refusal(
            f"The lockfile {path} has a merge conflict at line {line}.",
            "Keep one side and remove the markers. Then run the playbook gpufleet.nvidia.lock to add what is missing.",
        )
    if len(data) > _MAX_BYTES:
        raise Refusal(f"{path} is over 1 MB, and so not a lockfile.", "Check gpufleet_lockfile.")
    try:
        stored = yaml.load(data, Loader=_Loader)
        if not isinstance(stored, dict):
            raise ValueError("it has no keys")
        if int(stored["format"]) > FORMAT:
            raise Refusal(
                f"The lockfile {path} has format {stored['format']}, from a newer release of gpufleet.nvidia.",
                "Upgrade the collection.",
            )
        return [from_stored(LockedStack, entry).as_stored() for entry in stored["stacks"]]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise Refusal(
            f"The lockfile {path} is not YAML{f' at line {mark.line + 1}' if mark else ''}.", _RESTORE
        ) from None
    except DAMAGE as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error)[:100]
        raise Refusal(f"The lockfile {path} is damaged, or is not a lockfile ({cause}).", _RESTORE) from None


def identity(entry: Entry) -> tuple[str, tuple[tuple[str, str], ...]]:
    """A file has one entry for each kind of host and set of variables, in this order."""
    return entry.get("kind", ""), tuple(sorted(entry.get("variables", {}).items()))


def write_lockfile(path: str, entries: Iterable[Entry]) -> None:
    stacks = [from_stored(LockedStack, entry).as_stored() for entry in sorted(entries, key=identity)]
    text = _HEADER + yaml.safe_dump({"format": FORMAT, "stacks": stacks}, sort_keys=False, width=120)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write(path, text.encode(), mode=None)
    except OSError as error:
        raise Refusal(
            f"The lockfile {path} cannot be written: {error.strerror}.",
            "Set gpufleet_lockfile to a path on the controller that you can write to.",
        ) from None
