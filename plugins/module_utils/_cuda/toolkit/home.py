"""What a toolkit's home holds already, and so what is left to do there."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..._catalog.redistributables import FULL, implied
from ..._download.context import RunContext
from ..._errors import Refusal
from ..._prefix.tree import broken, describe, interrupted, predict_set_aside, recorded, require_free
from ..._prefix.tree_owner import require_room_in
from ..._probe.machine import THIS_MACHINE
from ..._probe.prefix_records import CUDNN, TOOLKIT, Installed, PrefixRecord, read_installed
from ..._version import agree, major
from .clashes import Outline, predict_clashes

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
    record = recorded(home, TOOLKIT)
    if record is None or (version and not agree(record.installed.version, version)) or not is_from_src(record):
        return Work(version, _shortest(components))
    have = record.installed
    if implied(components) <= implied(have.components) and not broken(context, home, TOOLKIT, locked):
        return None
    return Work(have.version, _shortest([*have.components, *components]))


def _shortest(components: Sequence[str]) -> tuple[str, ...]:
    return (FULL,) if FULL in components else tuple(sorted(set(components)))


def refuse_foreign(home: str, *, locked: bool) -> None:
    """Without the lock, files that lack a record may be a switch of ours that is under way or was cut short."""
    if read_installed(THIS_MACHINE, home, TOOLKIT) or (not locked and interrupted(home)):
        return
    for sign in _SIGNS:
        if found := glob.glob(f"{glob.escape(home)}/{sign}"):
            raise Refusal(
                f"{home} holds a toolkit that this collection did not install ({found[0]}).",
                "Choose another prefix, or remove that toolkit the way it was installed.",
            )
    require_free(home, TOOLKIT, ("bin", "include", "lib64", "targets"), {"lib": "lib64"})


def predict(context: RunContext, home: str, installed: Installed, needed_bytes: int, outline: Outline) -> None:
    """A dry run's stand-in for staging and switching."""
    require_room_in(home, needed_bytes)
    predict_clashes(context, home, installed, outline)
    context.changes.append(describe(home, TOOLKIT, read_installed(THIS_MACHINE, home, TOOLKIT), installed))
    predict_set_aside(context, home, TOOLKIT)


def refuse_other_major(home: str, version: str) -> None:
    cudnn = read_installed(THIS_MACHINE, home, CUDNN)
    if cudnn and cudnn.cuda_major not in (None, major(version)):
        raise Refusal(
            f"{home} holds cuDNN {cudnn.version} for CUDA {cudnn.cuda_major}, which cannot work with CUDA {version}.",
            "Remove that cuDNN first, or choose another prefix.",
        )
