"""Tells in a dry run whether someone else's file lies where the toolkit has one."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable

from ..._catalog.redistributables import select
from ..._download.context import RunContext
from ..._prefix import tree
from ..._probe.prefix_records import TOOLKIT, Installed
from ..._text import some
from .layout import finish

# Puts the release into a folder, with the start of each file alone. False where only a download would tell.
Outline = Callable[[str], bool]

_LIKE_THE_TOOLKITS = re.compile(
    r"(bin|include|lib64)/(lib)?(cu(?!dnn|tensor)|nv(?!shmem)|npp|ncu|nsys|ptxas|fatbinary|crt/|thrust/).*"
    r"|(nvvm|extras|compute-sanitizer|nsight\w*)/.*"
)


def predict_clashes(context: RunContext, home: str, installed: Installed, outline: Outline) -> None:
    """Reading a release takes long, so only a prefix with files of others pays for it."""
    theirs = tree.unrecorded(home)
    if not theirs:
        return
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as staged:
        if outline(staged):
            finish(staged, home, installed.version or "0", context.architecture)
            os.chmod(staged, 0o755)  # the prefix is read as its owner
            if tree.require_fit(home, TOOLKIT, staged):
                return
    if "include/cuda_runtime.h" in theirs and select(["cuda_cudart"], installed.components).get("cuda_cudart"):
        tree.require_free(home, TOOLKIT, (), {"include/cuda_runtime.h": None})
    if likely := list(filter(_LIKE_THE_TOOLKITS.fullmatch, theirs)):
        context.warnings.append(
            f"{home} holds files that we did not install, with names like the toolkit's: {some(likely)}."
            " If the download has one of these names, the install is refused. Move such a file away first."
        )
