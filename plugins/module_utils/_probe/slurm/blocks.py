"""A node's lines in gres.conf, between two comments of ours. Each node that shares the file has such a block."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._errors import Refusal
from .syntax import UNTYPED, Line, expand

BEGIN, END = "# BEGIN gpufleet.nvidia", "# END gpufleet.nvidia"
_REPLACED = "# Replaces: "


class Block(NamedTuple):
    start: int  # among the file's lines
    stop: int
    lines: list[Line]
    replaced: list[Line]  # the site's, which come back when the block goes
    written: str  # the digest of the lines as we wrote them

    @property
    def is_edited(self) -> bool:
        return digest(line.raw for line in self.lines) != self.written


def digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(" ".join(lines).split()).encode("utf-8", "replace")).hexdigest()[:8]


def find_block(lines: Sequence[Line], node: str, path: str) -> Block | None:
    marks = [(index, line.raw.split()) for index, line in enumerate(lines) if line.raw.startswith((BEGIN, END))]
    own = [place for place, (__, words) in enumerate(marks) if words[3:4] == [node]]
    if not own:
        return None
    if [marks[place][1][1] for place in own] != ["BEGIN", "END"] or own[1] != own[0] + 1:
        raise Refusal(
            f"In {path}, the comments `{BEGIN} {node}` and `{END} {node}` are not one pair.",
            "Delete them and the lines between them, then run again.",
        )
    (start, words), (end, __) = marks[own[0]], marks[own[1]]
    inside = lines[start + 1 : end]
    replaced = [Line(line.raw.removeprefix(_REPLACED)) for line in inside if line.raw.startswith(_REPLACED)]
    ours = [line for line in inside if not line.raw.startswith(_REPLACED)]
    return Block(start, end + 1, ours, replaced, "".join(words[4:]))


def new_block(node: str, lines: Sequence[str], replaced: Sequence[Line]) -> list[Line]:
    kept = [_REPLACED + (line.text if "\n" in line.raw[:-1] else line.raw.rstrip("\n")) for line in replaced]
    return [Line(f"{text}\n") for text in (f"{BEGIN} {node} {digest(lines)}", *kept, *lines, f"{END} {node}")]


def files_of(line: Line) -> list[str]:
    """One for each resource. Of a MIG instance's files, the last is its own."""
    values = line.values
    return expand(values.get("file") or values.get("files", "")) or expand(values.get("multiplefiles", ""))[-1:]


def is_gpu(line: Line) -> bool:
    return line.values.get("name", "").lower() == "gpu"


def counted_gpus(lines: Iterable[Line]) -> dict[str, int]:
    """By type. Empty where Slurm has to detect them."""
    return dict(Counter(line.values.get("type", UNTYPED) for line in filter(is_gpu, lines) for __ in files_of(line)))
