"""Writes the report's files on the controller."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from ...module_utils._errors import Refusal
from ...module_utils._system.files import replacing
from .data import render_csv, render_json
from .findings import Findings
from .page import render_html

RENDERERS: dict[str, Callable[[Findings], str]] = {"json": render_json, "csv": render_csv, "html": render_html}

_FIX = "set gpufleet_report_dir to a directory on the controller that you can write to."


def check_writable(directory: Path) -> None:
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
        raise Refusal(f"The report cannot go to {directory}: {existing} is not a writable directory.", _FIX)


def write_files(findings: Findings, directory: Path, formats: Sequence[str]) -> list[Path]:
    """An earlier report stays whole until every new file is complete."""
    paths = [directory / f"report.{name}" for name in formats]
    try:
        with ExitStack() as drafts:
            for name, path in zip(formats, paths):
                draft = drafts.enter_context(replacing(str(path), mode=None))
                draft.write(RENDERERS[name](findings).encode())
                draft.flush()
    except OSError as error:
        raise Refusal(f"The report cannot be written to {directory}: {error.strerror}.", _FIX) from None
    return paths
