"""The check of NCCL and its like: each copy loads, and is the version that it is installed as."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import replace

from .._catalog.libraries import LIBRARIES
from .._probe.cuda.libraries import LibraryCopy
from .._probe.survey_model import Survey
from .._version import agree, numbers
from .children import Children
from .explain import failed
from .model import ASIDE, FAILED, PASSED, SKIPPED, Check, Verdict

_FIX = "Run provision with it in cuda_libraries. If it lacks a library of CUDA, install that toolkit's runtime too."
_NEEDS_THE_DRIVER = re.compile(r"lib(cuda|nvidia-ml)\.so\.1: cannot open")


def check_library(children: Children, copy: LibraryCopy, survey: Survey, root: str) -> Check:
    """A copy that someone else installed fails only those who use it."""
    fitting = [row for row in survey.toolkits if numbers(row.version or "")[:1] == (copy.cuda_major,)]
    own = [row for row in fitting if copy.path.startswith(f"{row.path}/")]
    folders = [f"{row.path}/lib64" for row in (own or fitting)[-1:] if row.path != "/usr"]  # cuTENSOR needs cuBLAS
    with children.trusted_with(root + copy.path, folders) as trusted:
        verdict = trusted.signed(
            _load(trusted, copy._replace(path=root + copy.path), folders, bool(survey.software.libcuda))
        )
    if verdict.status == FAILED and not copy.managed:
        verdict = replace(verdict, figures={**verdict.figures, ASIDE: True})
    subject = f"{LIBRARIES[copy.name].title} {copy.version} in {os.path.dirname(copy.path)}"
    return verdict.of("library", subject, copy.path)


def _load(children: Children, copy: LibraryCopy, folders: list[str], has_driver: bool) -> Verdict:
    if obstacle := children.obstacle(sys.executable, copy.path):
        return obstacle
    environment = {"LD_LIBRARY_PATH": ":".join((*folders, *children.library_path))}
    outcome = children.job("libraries.version", environment, name=copy.name, path=copy.path)
    if outcome.error and not has_driver and _NEEDS_THE_DRIVER.search(outcome.error):
        return Verdict(SKIPPED, "It loads only where a driver is installed.")
    if outcome.error:
        return failed(outcome, _FIX)
    version = outcome.figures["version"]
    if not agree(version, copy.version):
        fix = "Delete that file, and run provision with it in cuda_libraries."
        return Verdict(FAILED, f"{copy.path} says that it is {version}.", fix, outcome.figures)
    return Verdict(PASSED, f"It loads, and is {version}.", figures=outcome.figures)
