"""The hosts for which a `when` on import_playbook is false. In a file, as a play's `hosts` sees no host's variables."""

from __future__ import annotations

import json

from ._ansible_internals import run_folder

_FILE = "gpufleet-excluded.json"


def save_excluded(hosts: list[str]) -> None:
    (run_folder() / _FILE).write_text(json.dumps(hosts))


def excluded() -> list[str]:
    path = run_folder() / _FILE
    return json.loads(path.read_text()) if path.exists() else []
