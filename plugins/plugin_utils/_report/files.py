"""Writes the report's files on the controller."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ...module_utils._errors import Refusal
from .data import render_csv, render_json
from .fleet import Fleet
from .page import render_html

RENDERERS: dict[str, Callable[[Fleet], str]] = {"json": render_json, "csv": render_csv, "html": render_html}

_FIX = "set gpufleet_report_dir to a directory on the controller that you can write to."


def check_writable(directory: Path) -> None:
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
        raise Refusal(f"The report cannot go to {directory}: {existing} is not a writable directory.", _FIX)


def write_files(fleet: Fleet, directory: Path, formats: Sequence[str]) -> list[Path]:
    """An earlier report stays whole until every new file is complete."""
    drafts = {directory / f"report.{name}": directory / f".report.{name}.{os.getpid()}" for name in formats}
    try:
        for name, (path, draft) in zip(formats, drafts.items()):
            directory.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                if path.exists():
                    draft.chmod(path.stat().st_mode & 0o777)
                file.write(RENDERERS[name](fleet).encode())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise Refusal(f"The report cannot be written to {directory}: {error.strerror}.", _FIX) from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
    return list(drafts)
