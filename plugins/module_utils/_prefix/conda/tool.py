"""Finds and calls conda, mamba or micromamba."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

from ..._download.private_files import private_folder, stranger
from ..._errors import Refusal, tail
from ..._probe.machine import THIS_MACHINE, search_paths
from ..._probe.trust import exposures, exposures_below
from ..._secrets import redact
from ..._stored import DAMAGE
from ..._system.accounts import as_root, child_environment, works_as_another
from ..tree_owner import worker_in

NAME_ANOTHER = "Name a working conda, mamba or micromamba."
_CODE = ("bin", "lib", "etc", ".condarc")
_SITE_VARIABLES = (
    "*_proxy",
    "*_PROXY",
    "*_CA_BUNDLE",
    "SSL_CERT_*",
    "CONDA_OVERRIDE_*",
    "CONDA_PKGS_DIRS",
    "MAMBA_ROOT_PREFIX",
)
_PROGRAMS = ("mamba", "conda", "micromamba")  # the first two share their environments


def find_tool(executable: str | None) -> str:
    names = [os.path.expanduser(executable)] if executable else _PROGRAMS
    if found := next(filter(None, map(shutil.which, names)), None):
        return os.path.abspath(found)
    raise Refusal(
        f"{executable} is not a program on this host." if executable else "No conda, mamba or micromamba is on PATH.",
        "Give the full path of one: the PATH of a task lacks what `conda init` adds to a shell.",
    )


def tool_for(home: str, executable: str | None) -> str:
    """It runs as the owner of the environment. Where that is root, no other user may have a hand in either."""
    tool = find_tool(executable)
    if os.geteuid() == 0 and worker_in(home) is None:
        base = os.path.dirname(os.path.dirname(os.path.realpath(tool)))
        code = [f"{base}/{name}" for name in _CODE if os.path.isdir(f"{base}/conda-meta")]
        folders = (found for found in exposures_below(home) if os.path.isdir(found.part))
        if other := stranger(chain(exposures(tool), *map(exposures_below, code), folders)):
            raise Refusal(
                f"Root does not run {tool} for {home}, because {other}.",
                "Name a conda and an environment that are root's alone, or an environment that this user owns.",
            )
    return tool


def environment_path(environment: str, executable: str | None) -> str:
    """Where the tool has this environment, or would make it. Asking the tool would take a second."""
    given = os.path.expanduser(environment)
    if os.path.isabs(given):
        return os.path.normpath(given)
    if not re.fullmatch(r"[^/\s:#.-][^/\s:#]*", given):
        raise Refusal(
            f"{environment!r} is not the name of a conda environment.", "Give a plain name, or an absolute path."
        )
    root = _root(find_tool(executable))
    if given in ("base", "root"):
        return root
    folders = [*_configured_folders(root), f"{root}/envs", os.path.expanduser("~/.conda/envs")]
    existing = (folder for folder in folders if os.path.isdir(f"{folder}/{given}/conda-meta"))
    return f"{next(existing, None) or next(filter(may_write, folders), folders[-1])}/{given}"


def _root(tool: str) -> str:
    beside = os.path.dirname(os.path.dirname(os.path.realpath(tool)))
    if "micromamba" not in os.path.basename(tool) and os.path.isdir(f"{beside}/conda-meta"):
        return beside
    old = os.path.expanduser("~/micromamba")
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.environ.get("MAMBA_ROOT_PREFIX") or (old if os.path.isdir(old) else f"{data}/mamba")


def _configured_folders(root: str) -> list[str]:
    found = (os.environ.get("CONDA_ENVS_PATH") or os.environ.get("CONDA_ENVS_DIRS") or "").split(":")
    for path in ("~/.mambarc", "~/.condarc", f"{root}/.condarc"):
        text = THIS_MACHINE.read(os.path.expanduser(path))
        if listed := re.search(r"(?m)^envs_dirs:[ \t]*(?:\[(.*)\]|((?:\n[ \t]*- .*)+))", text):
            found += listed.group(1).split(",") if listed.group(1) else re.findall(r"- ([^#\n]*)", listed.group(0))
    folders = (os.path.expanduser(os.path.expandvars(folder.strip(" \"'"))) for folder in found)
    return [os.path.normpath(folder) for folder in folders if os.path.isabs(folder)]


def may_write(path: str) -> bool:
    """There, or where it would be made."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.path.isdir(path) and os.access(path, os.W_OK)


def call(tool: str, arguments: Sequence[str], variables: Mapping[str, str], fix: str, channel: str = "") -> Any:
    """Returns what the tool says in JSON, or None."""
    quiet = [] if "mamba" in os.path.basename(tool) else ["--quiet"]  # mamba would keep its errors to itself too
    try:
        done = subprocess.run(
            [tool, arguments[0], "--yes", *quiet, "--json", *arguments[1:]],
            env={**_environment(), **variables},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            umask=0o022,
            check=False,
        )
    except OSError as error:
        raise Refusal(f"{tool} cannot be run: {error.strerror}.", NAME_ANOTHER) from None
    answer = None
    with contextlib.suppress(ValueError):
        answer = json.loads(done.stdout)
    if done.returncode:
        log = tail(redact(f"{_complaint(answer) or done.stdout}\n{done.stderr}", channel))[-2000:]
        command = " ".join([os.path.basename(tool), *(word for word in arguments if not word.startswith("-"))][:8])
        raise Refusal(f"`{command}` failed with status {done.returncode}:\n{log}\n", fix)
    return answer


def _environment() -> dict[str, str]:
    variables = {**child_environment(*_SITE_VARIABLES), **search_paths()}
    if works_as_another() and not may_write(variables["HOME"]):  # an account for software often has no home
        variables["HOME"] = _home_for(os.geteuid())
    return variables


@cache
def _home_for(uid: int) -> str:
    with as_root():
        folder = private_folder()
        os.chown(folder, uid, -1)
    return folder


def _complaint(answer: Any) -> str:
    with contextlib.suppress(*DAMAGE):
        logged = [row["message"] for row in answer.get("log_history", ()) if row["level"] in ("error", "critical")]
        return str(answer.get("message") or "\n".join(answer.get("solver_problems") or logged))
    return ""
