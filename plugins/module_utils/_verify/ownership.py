"""Root must not run what another user can replace."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from .model import SKIPPED, Verdict


def foreign_code(*paths: str) -> Verdict | None:
    if os.geteuid() != 0:
        return None
    files = [form for path in paths for form in (Path(path), Path(os.path.realpath(path)))]
    for part in (part for file in files for part in (file, *file.parents) if part.exists()):
        status = part.stat()
        writers = stat.S_IWOTH | (stat.S_IWGRP if status.st_gid else 0)
        if status.st_uid or (status.st_mode & writers and not status.st_mode & stat.S_ISVTX):
            return Verdict(SKIPPED, f"Root runs nothing from {part}, which others can change. Verify without root.")
    return None
