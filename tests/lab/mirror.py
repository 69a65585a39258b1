"""Starts and steers a lab's mirror. All state is in files, so any process can attach."""

from __future__ import annotations

import base64
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

from .packaging import keys, tree
from .server import CUT
from .system import HERE, LabError


class Mirror:
    url = tree.MIRROR_URL

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.own_files = folder / "served"  # what a test puts here is served too
        self._log = folder / "requests.log"
        self._rules = folder / "rules.json"

    @property
    def fingerprint(self) -> str:
        return keys.fingerprint("nvidia")

    @property
    def epel_fingerprint(self) -> str:
        return keys.fingerprint("epel")

    @property
    def urls(self) -> dict[str, str]:
        """For gpufleet_mirror. EPEL comes with epel-release, which names the mirror. The vault is tried on nvidia's."""
        return {**dict.fromkeys(("nvidia", "container", "runfile", "pytorch"), self.url), "pypi": f"{self.url}/simple"}

    @property
    def fingerprints(self) -> dict[str, str]:
        return {upstream: keys.fingerprint(upstream) for upstream in ("nvidia", "container")}

    def start(self, namespace: Path, roots: list[Path]) -> None:
        self.heal()
        server = [sys.executable, "-I", HERE / "server.py", tree.MIRROR_PORT, self._folder, self.own_files, *roots]
        # setsid --fork: the server outlives `up`, and is nobody's child to wait for.
        command = ["setsid", "--fork", "nsenter", f"--net={namespace}", *map(str, server)]
        errors = self._folder / "server.err"
        with (
            open(errors, "w") as stderr,
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr) as process,
        ):
            if not process.stdout or not (pid := process.stdout.readline()):
                raise LabError(f"The mirror did not start:\n{errors.read_text()}")
        (self._folder / "server.pid").write_bytes(pid)

    def stop(self) -> None:
        """For good: the hosts can then reach nothing."""
        os.kill(int((self._folder / "server.pid").read_text()), signal.SIGKILL)

    def requests(self) -> list[str]:
        """Every request since the start or the last clear(), as "METHOD path"."""
        return self._log.read_text().splitlines()

    def clear(self) -> None:
        self._log.write_text("")

    def fail(self, pattern: str, times: int | None = None, status: int = 503) -> None:
        """Answer with `status` where the regular expression is found in the path: `times` times, or until heal()."""
        rules = json.loads(self._rules.read_text())
        rules["failures"].append({"id": uuid.uuid4().hex, "pattern": pattern, "times": times, "status": status})
        self._save(rules)

    def cut(self, pattern: str) -> None:
        """Close the connection after half of each such file, until heal()."""
        self.fail(pattern, status=CUT)

    def require_auth(self, user: str, password: str) -> None:
        """Ask for basic authentication on NVIDIA's paths."""
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        self._save({**json.loads(self._rules.read_text()), "auth": f"Basic {token}"})

    def heal(self) -> None:
        self._save({"failures": [], "auth": None})

    def _save(self, rules: dict[str, Any]) -> None:
        draft = self._rules.with_suffix(".new")
        draft.write_text(json.dumps(rules))
        draft.replace(self._rules)
