"""Runs the unit tests on the oldest and the newest Python, and a Molecule scenario on those of ansible-core."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tests.lab.pythons import NEWEST, OLDEST, python

ROOT = Path(__file__).resolve().parents[1]
UNIT = "pytest pytest-xdist PyYAML jmespath playwright pillow"
MOLECULE = "molecule pytest pytest-testinfra jmespath"
SCENARIO = "molecule test -s rocky"
ON_A_HOST = "pytest -q tests/integration/install/test_pythons.py -k newest"
# For each, the Python, what is installed and what is run. 2.15 is the last ansible-core that installs on 3.9.
CASES = {
    "oldest-python": (OLDEST, f"ansible-core {UNIT}", ["pytest -q -n 2 tests/unit"]),
    "oldest-core": ("python=3.11", f"ansible-core~=2.16.0 {MOLECULE}", [SCENARIO]),
    "newest": (NEWEST, f"ansible-core {UNIT} {MOLECULE}", ["pytest -q -n 2 tests/unit", SCENARIO, ON_A_HOST]),
}


def passes(name):
    wanted, packages, commands = CASES[name]
    interpreter = python(wanted)
    folder = ROOT / "build/versions" / f"{name}-{interpreter.parent.name}"  # kept for as long as its Python is
    environment = {**os.environ, "PATH": f"{folder}/bin:{os.environ['PATH']}"}
    setup = [f"{interpreter}/bin/python3 -m venv {folder}", f"pip install --quiet --upgrade {packages}"]
    steps = (*setup, "python --version", "pip freeze | grep ansible-core", *commands)
    return not any(subprocess.run(step, shell=True, cwd=ROOT, env=environment).returncode for step in steps)


def main():
    parser = argparse.ArgumentParser("python -m tests.versions", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; by default all")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    failed = [name for name in names if not passes(name)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
