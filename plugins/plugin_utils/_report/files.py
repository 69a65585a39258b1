"""Writes the report's files on the controller."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from .._output_directory import write_all
from .data import render_csv, render_json
from .findings import Findings
from .page import render_html

DIRECTORY = "gpufleet_report_dir"
RENDERERS: dict[str, Callable[[Findings], str]] = {"json": render_json, "csv": render_csv, "html": render_html}


def write_files(findings: Findings, directory: Path, formats: Sequence[str]) -> list[Path]:
    return write_all(DIRECTORY, directory, {f"report.{name}": partial(RENDERERS[name], findings) for name in formats})
