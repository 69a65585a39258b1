"""Lets the commands of one test run share compiled files and packed modules. Each run starts with none.

Only tests/integration turns this on. Molecule and the benchmark run Ansible as users do.
"""

from __future__ import annotations

import os
from pathlib import Path

from ..system import write

HERE = Path(__file__).resolve().parent
ON_HOSTS = "/run/lab-bytecode"


def turn_on(folder: Path) -> None:
    (folder / "bytecode").mkdir()
    (folder / "bytecode").chmod(0o755)
    os.environ["LAB_REUSE"] = str(folder)


def for_controller() -> dict[str, str]:
    """Variables for the environment of an Ansible command."""
    return {"PYTHONPATH": str(HERE)} if "LAB_REUSE" in os.environ else {}


def for_host(root: Path) -> list[str]:
    """Prepare a host's disk, and return the options for its container."""
    if "LAB_REUSE" not in os.environ:
        return []
    packages = root / "usr/lib/python3/dist-packages"
    write(packages / "lab_bytecode.py", (HERE / "lab_bytecode.py").read_text())
    write(packages / "lab_bytecode.pth", f"import lab_bytecode; lab_bytecode.keep_in({ON_HOSTS!r})\n")
    return [f"--volume={os.environ['LAB_REUSE']}/bytecode:{ON_HOSTS}"]
