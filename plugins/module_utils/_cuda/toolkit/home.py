"""What a toolkit's home holds already, and so what is left to do there."""

from __future__ import annotations

import glob
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._catalog.redistributables import FULL, implied, select
from ..._download.context import RunContext
from ..._errors import Refusal
from ..._prefix import tree
from ..._prefix.tree_owner import require_room_in
from ..._probe.machine import THIS_MACHINE
from ..._probe.prefix_records import CUDNN, TOOLKIT, Installed, PrefixRecord, read_installed
from ..._text import some
from ..._version import agree, major
from .layout import finish

# Puts the release into a folder, with the start of each file alone. False where only a download would tell.
Outline = Callable[[str], bool]

_LIKE_THE_TOOLKITS = re.compile(
    r"(bin|include|lib64)/(lib)?(cu(?!dnn|tensor)|nv(?!shmem)|npp|ncu|nsys|ptxas|fatbinary|crt/|thrust/).*"
    r"|(nvvm|extras|compute-sanitizer|nsight\w*)/.*"
)
_SIGNS = ("bin/nvcc", "version.json", "version.txt", "lib64/libcudart.so*", "lib/libcudart.so*")


@dataclass(frozen=True)
class Work:
    version: str | None
    components: tuple[str, ...]


def work_left(
    context: RunContext,
    home: str,
    version: str | None,
    components: Sequence[str],
    is_from_src: Callable[[PrefixRecord], bool] = lambda __: True,
    locked: bool = False,
) -> Work | None:
    """None where the record meets the request. Archives and the runfile give the same toolkit, so either will do."""
    if os.path.isdir(f"{home}/conda-meta"):
        raise Refusal(f"{home} is a conda environment.", "Use method conda there, or choose another prefix.")
    record = tree.recorded(home, TOOLKIT)
    if record is None or (version and not agree(record.installed.version, version)) or not is_from_src(record):
        return Work(version, _shortest(components))
    have = record.installed
    if implied(components) <= implied(have.components) and not tree.broken(context, home, TOOLKIT, locked):
        return None
    return Work(have.version, _shortest([*have.components, *components]))


def _shortest(components: Sequence[str]) -> tuple[str, ...]:
    return (FULL,) if FULL in components else tuple(sorted(set(components)))


def refuse_foreign(home: str, *, locked: bool) -> None:
    """Without the lock, files that lack a record may be a switch of ours that is under way or was cut short."""
    if read_installed(THIS_MACHINE, home, TOOLKIT) or (not locked and tree.interrupted(home)):
        return
    for sign in _SIGNS:
        if found := glob.glob(f"{glob.escape(home)}/{sign}"):
            raise Refusal(
                f"{home} holds a toolkit that this collection did not install ({found[0]}).",
                "Choose another prefix, or remove that toolkit the way it was installed.",
            )
    tree.require_free(home, TOOLKIT, ("bin", "include", "lib64", "targets"), {"lib": "lib64"})


def predict(context: RunContext, home: str, installed: Installed, needed_bytes: int, outline: Outline) -> None:
    """Refuses and reports in a dry run what the install would."""
    require_room_in(home, needed_bytes)
    _predict_clashes(context, home, installed, outline)
    context.changes.append(tree.describe(home, TOOLKIT, read_installed(THIS_MACHINE, home, TOOLKIT), installed))
    tree.predict_set_aside(context, home, TOOLKIT)


def _predict_clashes(context: RunContext, home: str, installed: Installed, outline: Outline) -> None:
    """Looks for someone else's file where the toolkit has one. The outline is slow, so it is made only if needed."""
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


def refuse_other_major(home: str, version: str) -> None:
    cudnn = read_installed(THIS_MACHINE, home, CUDNN)
    if cudnn and cudnn.cuda_major not in (None, major(version)):
        raise Refusal(
            f"{home} holds cuDNN {cudnn.version} for CUDA {cudnn.cuda_major}, which cannot work with CUDA {version}.",
            "Remove that cuDNN first, or choose another prefix.",
        )
