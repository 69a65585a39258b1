"""Releases of Python other than this machine's, from conda-forge."""

from __future__ import annotations

from datetime import date
from pathlib import Path

from .cache import cached
from .system import run

OLDEST, NEWEST = "python=3.9", "python"
OF_EL8 = "python=3.6"


def python(wanted: str) -> Path:
    """A folder with bin/python3, which works wherever it is copied."""

    def build(out: Path) -> None:
        run("micromamba", "create", "-y", "-p", out / "env", "--override-channels", "-c", "conda-forge", wanted)

    return cached("python", [wanted, date.today().strftime("%Y-%m")], build) / "env"
