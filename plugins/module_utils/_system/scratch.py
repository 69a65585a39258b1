"""Our folders in /var/tmp, and which of them a killed run has left."""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
from contextlib import suppress

TOP = "/var/tmp"
_STAGE = re.compile(r"gpufleet-stage-\d+-\w{8}")
_INBOX = re.compile(r"gpufleet-inbox-[0-9a-f]{16}")
_PUSHED = re.compile(r"[0-9a-f]{16}-.+")


def new_folder() -> str:
    """Its name has our pid, by which a later run tells that it is abandoned."""
    for path in _abandoned_stages():  # what a killed run left may be an installer of gigabytes
        remove(path)
    return tempfile.mkdtemp(prefix=f"gpufleet-stage-{os.getpid()}-", dir=TOP)


def new_inbox_name() -> str:
    """For the files that the controller pushes. The login makes it, and owns it."""
    return f"{TOP}/gpufleet-inbox-{os.urandom(8).hex()}"


def _folders(pattern: re.Pattern[str]) -> dict[str, int]:
    """With their owners."""
    found = {}
    for name in filter(pattern.fullmatch, sorted(os.listdir(TOP)) if os.access(TOP, os.R_OK) else ()):
        with suppress(FileNotFoundError):
            if stat.S_ISDIR((status := os.lstat(f"{TOP}/{name}")).st_mode):
                found[f"{TOP}/{name}"] = status.st_uid
    return found


def _abandoned_stages() -> list[str]:
    own = (path for path, owner in _folders(_STAGE).items() if owner == os.geteuid())  # anyone can make that name
    return [path for path in own if not os.path.exists(f"/proc/{path.split('-')[-2]}")]


def _holds_only_pushed_files(path: str) -> bool:
    with suppress(OSError), os.scandir(path) as entries:
        return all(_PUSHED.fullmatch(entry.name) and entry.is_file(follow_symlinks=False) for entry in entries)
    return False


def leftovers() -> list[str]:
    """Only for uninstall: an inbox does not tell whether its controller is still at work."""
    return [*_abandoned_stages(), *filter(_holds_only_pushed_files, _folders(_INBOX))]


def remove(path: str) -> None:
    """It follows no link, also none that the folder's owner makes meanwhile."""
    shutil.rmtree(path, ignore_errors=True)
