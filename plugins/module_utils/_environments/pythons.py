"""Finds the interpreter that an environment is made with."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .._errors import Refusal
from .._probe.machine import THIS_MACHINE
from .._probe.trust import exposure
from .._system.accounts import require_trusted
from .._verify.runner import python_trees, runner_of
from .._version import numbers
from .programs import run

_FOLDERS = ("/usr/bin", "/usr/local/bin")
_OLDEST = (3, 9)
_ASK = (
    "import sys, importlib.util as u;"
    # Debian's ensurepip is in python3-venv. An empty folder of that name has no origin.
    "print('%d.%d' % sys.version_info[:2], bool(u.find_spec('ensurepip') and u.find_spec('ensurepip').origin))"
)


@dataclass(frozen=True)
class Python:
    path: str
    version: str  # such as 3.11
    has_pip: bool = True  # venv can put pip into an environment


def find_python(given: str | None, first: str | None, fits: Callable[[str], bool]) -> Python | None:
    """`given` is a path or a version. Otherwise the version `first` is tried, the system's own, and then the newest."""
    if given and given.startswith("/"):
        python = _read(given)
        if python is None:
            raise Refusal(f"{given} is not a working Python 3.9 or newer on this host.", "Correct the key python.")
        return python if fits(python.version) else None
    return next(
        (python for python in _installed(given or first) if given in (None, python.version) and fits(python.version)),
        None,
    )


def _installed(first: str | None) -> Iterator[Python]:
    found = (path for folder in _FOLDERS for path in THIS_MACHINE.glob(f"{folder}/python3.*"))
    newest = sorted((path for path in found if re.search(r"/python3\.[0-9]+$", path)), key=numbers, reverse=True)
    paths = [*(path for path in newest if path.endswith(f"/python{first}")), f"{_FOLDERS[0]}/python3", *newest]
    usable = (path for path in dict.fromkeys(map(os.path.realpath, paths)) if os.geteuid() or not exposure(path))
    return filter(None, map(_read, usable))


def _read(path: str) -> Python | None:
    """By its real path, so that an environment does not follow python3 to another version."""
    if not os.access(path, os.X_OK) or not os.path.isfile(path):
        return None
    require_trusted(path)
    if user := runner_of(path, python_trees(os.path.realpath(path))):
        raise Refusal(
            f"Root does not run {path}, because the user {user.name} can change its code.",
            "Name a Python that is root's alone, or give the environment's directory to that user.",
        )
    told = run([os.path.realpath(path), "-I", "-S", "-B", "-c", _ASK]).stdout.split()
    is_usable = len(told) == 2 and numbers(told[0]) >= _OLDEST
    return Python(os.path.realpath(path), told[0], told[1] == "True") if is_usable else None
