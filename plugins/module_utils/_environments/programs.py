"""Starts Python and pip, as the user as whom this process works now."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence

from .._probe.machine import search_paths
from .._system.accounts import child_environment
from .._system.shell import Result


def run(command: Sequence[str], variables: Mapping[str, str] | None = None, stdin: str = "") -> Result:
    """pip follows no setting but those in `variables`."""
    inherited = child_environment("*_proxy", "*_PROXY")
    environment = {name: value for name, value in inherited.items() if not name.startswith(("PIP_", "PYTHON"))}
    environment.update(search_paths(), LC_ALL="C.UTF-8", PIP_CONFIG_FILE=os.devnull, **variables or {})
    try:
        done = subprocess.run(
            command,
            env=environment,
            cwd="/",
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            umask=0o022,
            check=False,
        )
    except OSError as error:
        return Result(126, "", f"{command[0]}: {error.strerror}")
    return Result(done.returncode, done.stdout, done.stderr)
