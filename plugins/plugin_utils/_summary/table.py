"""Plain-text tables, and the short GPU names that go in them."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

_MOST_NAMES = 4
_BRAND = re.compile(r"^(?:(?:NVIDIA|Tesla|GeForce|GRID)\s+)+", re.IGNORECASE)
_DATA_CENTRE_MODEL = re.compile(r"[A-Z]{1,2}[0-9]+[A-Za-z]?(?=$|[ -])")
_VGPU_PROFILE = re.compile(r"(?<=[0-9])(?:D?X|D|XM)?(?:-[0-9]+)+[ABCQ]$")  # A100D-80C, H100XM-1-10C
_VARIANT = re.compile(r"\s+(?:[0-9]+ ?GB|Blackwell|Generation|Laptop|with Max-Q|\(nvgpu\)).*")


def printable(text: str) -> str:
    """One line of text that cannot move the cursor or recolour a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The header, a rule and one line a row. Every row has as many cells as the header."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(header))]
    # The last column is often a sentence, and a rule of that length would wrap.
    cells.insert(1, ["-" * width for width in (*widths[:-1], _width(cells[0][-1]))])
    return [
        "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths)).rstrip() for row in cells
    ]


@lru_cache(maxsize=1024)
def _short_name(name: str) -> str:
    name = _BRAND.sub("", name.strip())
    name = _VGPU_PROFILE.sub("", name)
    model = _DATA_CENTRE_MODEL.match(name)
    return model.group() if model else _VARIANT.sub("", name)


def model_of(gpu: Mapping[str, Any]) -> str:
    """NVIDIA H100 80GB HBM3 -> H100, the same with a driver and without one."""
    if gpu.get("name"):
        return _short_name(str(gpu["name"]))
    if gpu.get("architecture"):
        return str(gpu["architecture"]).capitalize()
    return f"device {gpu['pci_device_id']}" if gpu.get("pci_device_id") else "unknown"


def describe_gpus(gpus: Iterable[Mapping[str, Any]]) -> str:
    """8x H100, or 2x A100 + 1x T4, or none."""
    counts = sorted(Counter(model_of(gpu) for gpu in gpus).items(), key=lambda item: (-item[1], item[0]))
    return " + ".join(f"{count}x {model}" for model, count in counts) or "none"


def name_some(names: Sequence[str]) -> str:
    """a, b, c, d and 12 more"""
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def folded_remarks(remarks_by_host: Iterable[tuple[str, Iterable[str | None]]]) -> list[str]:
    """Each remark once, under the hosts that share it."""
    hosts_by_remark: dict[str, list[str]] = {}
    for host, remarks in remarks_by_host:
        for remark in dict.fromkeys(str(remark).strip() for remark in remarks if remark):
            hosts_by_remark.setdefault(remark, []).append(host)
    lines = []
    for remark, names in hosts_by_remark.items():
        lines += [printable(f"{name_some(names)}:"), *(f"  {printable(line)}" for line in remark.splitlines()), ""]
    return lines


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
