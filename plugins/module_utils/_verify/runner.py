"""As whom a check runs. Root runs nothing that another user can change, so that user does."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence

from .._probe.machine import Machine
from .._probe.trust import NOBODY, Account, account, exposures, exposures_below, owner_of, users_of

_TOOLKIT_FOLDERS = ("bin", "nvvm", "lib", "lib64", "libexec", "include", "targets", "compat", "*-linux-gnu")
_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py")  # to code outside site-packages


def runner_of(program: str, trees: Sequence[str] = ()) -> Account | None:
    """None where this process may run it itself. `trees` hold the other code that it runs."""
    if os.geteuid() != 0:
        return None
    if owner := owner_of(program):
        return owner
    found = [*exposures(program), *(one for tree in trees for one in exposures_below(tree))]
    owners = {one.uid for one in found if one.owns}
    users = owners or {uid for one in set(found) for uid in users_of(one)}
    if not users:
        return None
    # Where there are several, none of them gets to run code as another.
    return account((users.pop() if len(users) == 1 else None) or NOBODY)


def toolkit_trees(home: str) -> list[str]:
    if home == "/usr":
        return ["/usr/lib/nvidia-cuda-toolkit"]
    return [path for name in _TOOLKIT_FOLDERS for path in glob.glob(f"{glob.escape(home)}/{name}")]


def python_trees(python: str) -> list[str]:
    """Where this interpreter finds code, told without running it."""
    machine = Machine()
    environment, base = (os.path.dirname(os.path.dirname(path)) for path in (python, os.path.realpath(python)))
    settings = [f"{environment}/pyvenv.cfg", f"{os.path.dirname(python)}/pyvenv.cfg"]
    homes = [home for path in settings for home in re.findall(r"(?m)^home *= *(/.*)/bin$", machine.read(path))]
    prefixes = (environment, base, *homes, *["/usr/local"] * (base == "/usr"), os.path.expanduser("~/.local"))
    trees = [*settings, *filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(":"))]
    for prefix in dict.fromkeys(prefixes):
        pythons = glob.glob(f"{glob.escape(prefix)}/lib*/python*")
        # An environment has its own shared libraries beside them.
        trees += glob.glob(f"{glob.escape(prefix)}/lib") if os.path.isdir(f"{prefix}/conda-meta") else pythons
        trees += [path for folder in pythons for path in _pointed_to(machine, folder)]
    if (start := machine.read_bytes(python, 1 << 12)).startswith(b"#!"):  # a script that starts the real one
        named = re.findall(r"/[^\s\"':]*/bin/python[0-9.]*", start.decode("utf-8", "replace"))
        programs = (real for real in named if machine.read_bytes(real, 2) != b"#!")
        trees += [tree for real in programs for tree in (real, *python_trees(real))]
    return trees


def _pointed_to(machine: Machine, folder: str) -> Iterator[str]:
    for file in (path for name in _POINTERS for path in glob.glob(f"{glob.escape(folder)}/*-packages/{name}")):
        text = machine.read(file)
        paths = re.findall(r"['\"](/[^'\"\n]+/[^'\"\n]+)['\"]", text)
        if not file.endswith(".py"):
            lines = map(str.strip, text.splitlines())
            paths += [line for line in lines if line and not line.startswith(("#", "import"))]
        yield from filter(os.path.exists, (os.path.join(os.path.dirname(file), path) for path in paths))
