"""Checks the signatures of rpm files without importing a key into the host's database."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence

from ..staged import StagedRepositories


def badly_signed(staged: StagedRepositories, paths: Sequence[str], key_files: Sequence[str]) -> list[str]:
    """Those that neither one of these keys nor one that the host has imported vouches for."""

    def failing(candidates: Sequence[str], *options: str) -> list[str]:
        # The exit status will not do: a package with no signature passes on its digests.
        output = staged.shell.run("rpmkeys", *options, "--checksig", *candidates).stdout if candidates else ""
        good = {line.rpartition(": ")[0] for line in output.splitlines() if line.endswith(" signatures OK")}
        return [path for path in candidates if path not in good]

    with tempfile.TemporaryDirectory(dir=staged.scratch) as database:
        for path in key_files:
            staged.shell.run("rpmkeys", "--dbpath", database, "--import", path)
        return failing(failing(paths, "--dbpath", database))
