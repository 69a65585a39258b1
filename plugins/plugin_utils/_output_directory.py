"""A directory on the controller that a playbook writes its report to. `variable` is the one that names it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from ..module_utils._errors import Refusal
from ..module_utils._system.files import replacing

_FIX = "set {} to a directory on the controller that you can write to."


def read_directory(variable: str, value: object) -> Path:
    if not str(value or "").strip():
        raise Refusal(f"{variable} is empty.", "give a directory; the current one is a dot.")
    if isinstance(value, (bool, list, dict)):
        raise Refusal(f"{variable} is not a path.", _FIX.format(variable))
    return Path(os.path.abspath(os.path.expanduser(str(value))))


def check_writable(variable: str, directory: Path) -> None:
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
        cause = f"The report cannot go to {directory}: {existing} is not a writable directory."
        raise Refusal(cause, _FIX.format(variable))


def write_all(variable: str, directory: Path, renderers: Mapping[str, Callable[[], str]]) -> list[Path]:
    """Writes a file for each name. An earlier report stays whole until every new file is complete."""
    try:
        with ExitStack() as drafts:
            for name, render in renderers.items():
                draft = drafts.enter_context(replacing(str(directory / name), mode=None))
                draft.write(render().encode())
                draft.flush()
    except OSError as error:
        cause = f"The report cannot be written to {directory}: {error.strerror}."
        raise Refusal(cause, _FIX.format(variable)) from None
    return [directory / name for name in renderers]
