"""Says which cuDNN belongs to which toolkit, since two lists side by side are read as pairs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._version import numbers

Row = Mapping[str, Any]  # a toolkit or a cuDNN, as in the facts. Older journals have only its version.


def cudnn_by_toolkit(toolkits: Sequence[Row], copies: Sequence[Row]) -> str:
    """`11.8: 8.9.7, 12.8: 9.10.2`, or just the version where all toolkits have the same. Empty for no cuDNN."""
    own = [(short_version(toolkit, 2), own_cudnn(toolkit, toolkits, copies)) for toolkit in toolkits]
    rest = [copy for copy in copies if not any(copy in found for __, found in own)]
    labelled = [*own, ("other", rest)] if rest else own
    texts = [(name, " and ".join(dict.fromkeys(short_version(copy, 3) for copy in found))) for name, found in labelled]
    if len({text for __, text in texts}) == 1:
        return texts[0][1]
    return ", ".join(dict.fromkeys(f"{name}: {text or 'none'}" for name, text in texts))


def short_version(row: Row, parts: int) -> str:
    return ".".join(str(row.get("version") or "?").split(".")[:parts])


def in_version_order(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: numbers(str(row.get("version") or "")))


def own_cudnn(toolkit: Row, toolkits: Sequence[Row], copies: Sequence[Row]) -> list[Row]:
    """The copies inside the toolkit, or else the host's copies for its CUDA major."""
    if inside := [copy for copy in copies if _is_inside(copy, toolkit)]:
        return inside
    cuda_majors = (None, *numbers(str(toolkit.get("version") or ""))[:1])
    shared = (copy for copy in copies if not any(_is_inside(copy, other) for other in toolkits))
    return [row for row in shared if row.get("cuda_major") in cuda_majors and row.get("method") not in ("conda", "pip")]


def _is_inside(copy: Row, toolkit: Row) -> bool:
    home = toolkit.get("path")
    return home not in (None, "/usr") and str(copy.get("path")).startswith((f"{home}/", f"{home}\\"))
