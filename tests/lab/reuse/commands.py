"""Runs Ansible's commands, through starter.py where that makes no difference to them."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import HERE

TIMEOUT = 3000


class Starter:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = _settings(environment)
        self._lock = threading.Lock()
        command = [sys.executable, "-m", "starter"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=environment, cwd=HERE, text=True, **pipes)

    def fits(self, argv: list[str], cwd: Path, environment: dict[str, str]) -> bool:
        """Ansible reads its settings while it loads, so they have to be the starter's."""
        same_settings = _settings(environment) == self._environment and not (cwd / "ansible.cfg").exists()
        return same_settings and Path(argv[0]).name in ("ansible", "ansible-playbook") and not self._lock.locked()

    def run(self, argv: list[str], cwd: Path) -> subprocess.CompletedProcess[str]:
        with self._lock, tempfile.NamedTemporaryFile("r") as log:
            command = {"argv": argv, "cwd": str(cwd), "log": log.name, "timeout": TIMEOUT}
            print(json.dumps(command), file=self.process.stdin, flush=True)
            return subprocess.CompletedProcess(argv, int(self.process.stdout.readline()), log.read())


def _settings(environment: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name != "PYTEST_CURRENT_TEST"}


_starters: list[Starter] = []


@contextmanager
def starter(environment: dict[str, str]) -> Iterator[None]:
    _starters.append(Starter(environment))
    yield
    _starters.pop().process.communicate()


def run(argv: list[str], cwd: Path, environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    """The result's stdout has both streams."""
    for ready in _starters:
        if ready.fits(argv, cwd, environment):
            return ready.run(argv, cwd)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(argv, env=environment, cwd=cwd, text=True, timeout=TIMEOUT, **streams)
