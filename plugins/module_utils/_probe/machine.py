"""Read-only access to a host. Whatever cannot be read is empty, never an error."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Output:
    status: int | None  # None: it did not end in time
    text: str


def which(program: str) -> str | None:
    """An SSH login's PATH often lacks the sbin directories."""
    return shutil.which(program) or shutil.which(program, path=_SYSTEM_PATH)


class Machine:
    """The files under `root`, and commands that together take no longer than `timeout` seconds."""

    def __init__(self, root: str = "", timeout: float | None = None) -> None:
        self.root = root
        self._deadline = None if timeout is None else time.monotonic() + timeout

    def read_bytes(self, path: str) -> bytes:
        try:
            with open(self.root + path, "rb") as file:
                return file.read()
        except OSError:
            return b""

    def read(self, path: str) -> str:
        return self.read_bytes(path).decode("utf-8", "replace").strip()

    def exists(self, path: str) -> bool:
        return os.path.exists(self.root + path)

    def glob(self, pattern: str) -> list[str]:
        return sorted(path[len(self.root) :] for path in glob.glob(glob.escape(self.root) + pattern))

    def link(self, path: str) -> str | None:
        try:
            return os.readlink(self.root + path)
        except OSError:
            return None

    def resolve(self, path: str) -> str:
        real = os.path.realpath(self.root + path)
        return real[len(self.root) :] if real.startswith(self.root) else real

    def run(self, program: str, *arguments: str) -> Output | None:
        """None where the program is missing. A child that will not die is left behind, not waited for."""
        path = which(program)
        if path is None:
            return None
        remaining = None if self._deadline is None else self._deadline - time.monotonic()
        if remaining is not None and remaining <= 0:
            return Output(None, "")
        # A file, since an abandoned child would keep a pipe, and with it the SSH session, open.
        with tempfile.TemporaryFile() as output:
            try:
                child = subprocess.Popen(
                    [path, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.DEVNULL,
                    env={**os.environ, "LC_ALL": "C"},
                    start_new_session=True,
                )
            except OSError:
                return None
            try:
                status: int | None = child.wait(remaining)
            except subprocess.TimeoutExpired:
                status = None
                with contextlib.suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)
            output.seek(0)
            return Output(status, output.read().decode("utf-8", "replace"))
