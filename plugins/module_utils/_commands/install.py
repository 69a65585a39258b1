"""The files of a command of ours that runs on a host without Ansible."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from .._system.accounts import require_trusted
from .._system.ledger import Ledger
from .._system.ledger_files import HEADER, File
from . import archive


def host_python(ledger: Ledger, *paths: str) -> str:
    """Refuses where another user could change that Python, or one of the command's `paths`."""
    # A virtual environment may go, and the command needs nothing from it.
    python = sys.executable if sys.prefix == sys.base_prefix else os.path.realpath(sys.executable)
    for path in (python, *map(ledger.machine.path, paths)):
        require_trusted(path)
    return python


def put_archive(ledger: Ledger, component: str, path: str, command: ModuleType) -> None:
    sources, present = archive.sources_of(command), ledger.current(path)
    is_whole = present and present.digest in ledger.record.entry(component).files.get(path, "").split()
    is_current = present and is_whole and present.data.endswith(archive.fingerprint(sources))
    ledger.put(component, path, present if present and is_current else File(archive.pack(sources)))


def script(interpreter: str, body: str) -> File:
    return File(f"#!{interpreter}\n{HEADER}{body}".encode(), 0o755)
