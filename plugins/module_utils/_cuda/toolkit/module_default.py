"""Which toolkit `module load cuda` loads. Of the ways to mark one, both Lmod and Environment Modules rank ours last."""

from __future__ import annotations

import os
import re

from ..._download.context import RunContext
from ..._prefix.tree_owner import working_among_modulefiles
from ..._probe.machine import THIS_MACHINE
from ..._system import files
from ..._system.disk import explained

NAME = ".version"
_TEXT = '#%Module1.0\n# Managed by gpufleet.nvidia.\nset ModulesVersion "{}"\n'
_SITE_FILES = (
    "{folder}/.modulerc",
    "{folder}/.modulerc.lua",
    "{folder}/../.modulerc",
    "{folder}/../.modulerc.lua",
    "/etc/environment-modules/rc",
    "/etc/environment-modules/modulerc",
)
# A rule in the folder's own file may leave out the module's name.
_RULE = r"""(?m)^[ \t]*(?:module[-_]version[ (]+["']?{}[\w.]+["']?[, ].*\bdefault\b|set +ModulesVersion\b)"""


def our_default(folder: str) -> str | None:
    """The version that our file in this folder names, while nobody has edited it."""
    text = THIS_MACHINE.read(f"{folder}/{NAME}")
    found = re.search(r'"([0-9.]+)"', text)
    return (
        found[1]
        if found and text == _TEXT.format(found[1]).strip() and not os.path.islink(f"{folder}/{NAME}")
        else None
    )


def _has_sites_default(folder: str) -> bool:
    def marks_one(path: str) -> bool:
        name = r"(?:cuda/|\.?/)?" if os.path.dirname(path) == folder else "cuda/"
        return bool(re.search(_RULE.format(name), THIS_MACHINE.read(path)))

    paths = (os.path.normpath(path.format(folder=folder)) for path in _SITE_FILES)
    return os.path.lexists(f"{folder}/default") or any(map(marks_one, paths))


def ensure_default(context: RunContext, folder: str, version: str, is_first: bool) -> None:
    """A toolkit that is not the first of a list becomes the default only where there is none."""
    path, ours = f"{folder}/{NAME}", our_default(folder)
    if _has_sites_default(folder):
        drop_default(context, folder, ours)
        return
    present = context.claimed.get(path, ours)  # a dry run has only noted what it would write
    if (os.path.lexists(path) and not ours) or present == version or (present and not is_first):
        return

    def write() -> None:
        with explained(f"write {path}"), working_among_modulefiles(context, folder):
            files.write(path, _TEXT.format(version).encode())

    context.claimed[path] = version
    context.act(f"make cuda/{version} the default module in {path}", write)


def drop_default(context: RunContext, folder: str, version: str | None) -> None:
    """If our file names that version."""
    path = f"{folder}/{NAME}"

    def remove() -> None:
        with explained(f"remove {path}"), working_among_modulefiles(context, folder):
            files.remove(path)

    if version and our_default(folder) == version and context.claimed.get(path) != "":
        context.claimed[path] = ""
        context.act(f"remove {path}", remove)
