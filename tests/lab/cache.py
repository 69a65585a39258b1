"""Folders that are built once, named after a hash of their inputs."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .system import CACHE, run, say


@contextmanager
def locked(name: str) -> Iterator[None]:
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    with open(CACHE / "locks" / name, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _digest(inputs: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for item in inputs:
        if not isinstance(item, Path):
            digest.update(repr(item).encode())
        elif item.parent == CACHE:  # Another cache entry: its name is already a hash.
            digest.update(item.name.encode())
        else:
            for file in sorted(item.rglob("*")) if item.is_dir() else [item]:
                if file.is_file() and "__pycache__" not in file.parts:
                    digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:12]


def discard(folder: Path) -> None:
    """Delete a folder, along with any mount that a killed process left in it."""
    for line in reversed(Path("/proc/self/mounts").read_text().splitlines()):
        if Path(line.split()[1]).is_relative_to(folder.resolve()):
            run("umount", "--lazy", line.split()[1])
    shutil.rmtree(folder, ignore_errors=True)


def cached(name: str, inputs: Iterable[object], build: Callable[[Path], None]) -> Path:
    """Return the folder that `build` fills. A folder under its final name is always complete."""
    final = CACHE / f"{name}-{_digest(inputs)}"
    with locked(final.name):
        if not final.exists():
            partial = final.with_name(final.name + ".partial")
            discard(partial)
            started = time.monotonic()
            say(f"building {name} (once)")
            umask = os.umask(0o022)
            try:
                partial.mkdir()
                build(partial)
            finally:
                os.umask(umask)
            partial.rename(final)
            say(f"built {name} in {time.monotonic() - started:.0f} s")
    return final
