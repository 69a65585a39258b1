"""Read-only access to a host. Whatever cannot be read is empty, never an error."""

from __future__ import annotations

import contextlib
import copy
import fnmatch
import os
import re
import shutil
import signal
import stat
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

from .trust import Account, exposure

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LARGEST_FILE = 16 << 20
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Output:
    status: int | None  # None: it did not end in time
    text: str
    errors: str = ""

    @property
    def is_cut_short(self) -> bool:
        return self.status is None or len(self.text.encode()) >= _LARGEST_FILE


def whole_path() -> str:
    """PATH with the sbin directories, which dpkg and DKMS need and which an SSH login or su often lacks."""
    return _trusted_part(":".join(filter(None, (os.environ.get("PATH"), _SYSTEM_PATH))), os.geteuid())


@cache
def _trusted_part(search_path: str, uid: int) -> str:
    """Root takes no program and no library from a directory that another user can change."""
    folders = search_path.split(":")
    return ":".join(folder for folder in folders if uid or (os.path.isabs(folder) and not exposure(folder)))


def search_paths() -> dict[str, str]:
    """For the environment of a program that we start."""
    libraries = os.environ.get("LD_LIBRARY_PATH")
    return {"PATH": whole_path(), **({"LD_LIBRARY_PATH": _trusted_part(libraries, os.geteuid())} if libraries else {})}


def which(program: str) -> str | None:
    """The program's path. Root takes the first one that no other user can change."""
    found = (shutil.which(program, path=folder) for folder in whole_path().split(":"))
    return next((path for path in found if path and (os.geteuid() or not exposure(path))), None)


def find_program(program: str) -> str | None:
    """Finds it even in a place from which root would not run it."""
    return which(program) or shutil.which(program, path=_SYSTEM_PATH)


class Machine:
    """The files under `root`, and commands that together take no longer than `timeout` seconds."""

    def __init__(self, root: str = "", timeout: float | None = None) -> None:
        self.root = root
        self._timeout = timeout
        self._durations: list[float] = []

    def within(self, timeout: float) -> Machine:
        """The same host, for commands that together take no longer than `timeout` seconds."""
        limited = copy.copy(self)
        limited._timeout, limited._durations = timeout, []
        return limited

    def with_half_the_time(self) -> Machine:
        """So that a command that hangs leaves time for later ones. What it uses up is gone here too."""
        half = copy.copy(self)
        half._timeout = None if self._timeout is None else self._timeout / 2
        return half

    def seconds_left(self) -> float:
        """For commands. Without a limit, that is a day."""
        return 86400 if self._timeout is None else self._timeout - sum(self._durations)

    def path(self, path: str) -> str:
        """The host's path as this process has to name it, for code that writes."""
        return self.root + path

    def read_bytes(self, path: str, size: int = _LARGEST_FILE, offset: int = 0) -> bytes:
        # Without Python's buffered files, which cost more than the hundreds of tiny reads in sysfs.
        chunks = []
        with contextlib.suppress(OSError, ValueError):
            # A user's link may lead to a device that acts when it is opened, and a pipe may lie where a file should.
            if not path.startswith(("/sys/", "/proc/")) and not stat.S_ISREG(os.stat(self.root + path).st_mode):
                return b""
            file = os.open(self.root + path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                if offset:
                    os.lseek(file, offset, os.SEEK_SET)
                while size and (chunk := os.read(file, min(size, 1 << 16))):
                    chunks.append(chunk)
                    size -= len(chunk)
            finally:
                os.close(file)
        return b"".join(chunks)

    def read(self, path: str) -> str:
        return self.read_bytes(path).decode("utf-8", "replace").removeprefix("\ufeff").strip()

    def exists(self, path: str) -> bool:
        return os.path.exists(self.root + path)

    def lexists(self, path: str) -> bool:
        return os.path.lexists(self.root + path)

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(self.root + path)

    def is_file(self, path: str) -> bool:
        return os.path.isfile(self.root + path)

    def is_link(self, path: str) -> bool:
        return os.path.islink(self.root + path)

    def may_open(self, path: str) -> bool:
        """Asks the device cgroup too, and unlike opening a GPU cannot hang."""
        return os.access(self.root + path, os.R_OK | os.W_OK)

    def is_closed(self, path: str) -> bool:
        """Whether this user may not read it. It may or may not be there."""
        try:
            os.stat(self.path(path))
        except OSError as error:
            return isinstance(error, PermissionError)
        return not os.access(self.path(path), os.R_OK)

    def status(self, path: str) -> os.stat_result | None:
        try:
            return os.stat(self.root + path)
        except (OSError, ValueError):
            return None

    def mode(self, path: str) -> int:
        return status.st_mode & 0o777 if (status := self.status(path)) else 0

    def changed_at(self, path: str) -> float | None:
        return status.st_ctime if (status := self.status(path)) else None

    def size(self, path: str) -> int:
        return status.st_size if (status := self.status(path)) else 0

    def _names(self, directory: str) -> list[str]:
        try:
            return os.listdir(self.root + directory + "/")
        except (OSError, ValueError):
            return []

    def directories(self, path: str) -> list[str]:
        children = (os.path.join(path, name) for name in self._names(path))
        return sorted(child for child in children if os.path.isdir(self.root + child))

    def glob(self, pattern: str) -> list[str]:
        """For absolute patterns. Sifts names by their start first, since library directories hold thousands."""
        paths = [""]
        for part in pattern.split("/")[1:]:
            start = _WILDCARD.split(part)[0]
            if start == part:
                paths = [f"{path}/{part}" for path in paths]
                continue
            paths = [
                f"{path}/{name}"
                for path in paths
                for name in self._names(path)
                if (name.startswith(start) if start else name[0] != ".")
                and (part == start + "*" or fnmatch.fnmatchcase(name, part))
            ]
        listed = _WILDCARD.search(pattern.rpartition("/")[2])
        return sorted(path for path in paths if listed or os.path.lexists(self.root + path))

    def link(self, path: str) -> str | None:
        try:
            return os.readlink(self.root + path)
        except OSError:
            return None

    def resolve(self, path: str) -> str:
        real = os.path.realpath(self.root + path)
        return real[len(self.root) :] if real.startswith(self.root) else real

    def which(self, program: str) -> str | None:
        return which(program)

    def find_program(self, program: str) -> str | None:
        return find_program(program)

    def printed(self, program: str, *arguments: str) -> str:
        """What a program prints, whatever its exit status. Empty where it is missing."""
        output = self.run(program, *arguments)
        return output.text if output else ""

    def run(self, program: str, *arguments: str, user: Account | None = None) -> Output | None:
        """None where the program is missing. A child that will not die is left behind, not waited for."""
        path = which(program)
        if path is None:
            return None
        remaining = None if self._timeout is None else self._timeout - sum(self._durations)
        if remaining is not None and remaining <= 0:
            return Output(None, "")
        started = time.monotonic()
        try:
            return run_bounded([path, *arguments], remaining, user)
        except OSError:
            return None
        finally:
            self._durations.append(time.monotonic() - started)

    def start(self, program: str, *arguments: str) -> Callable[[], Output | None]:
        """Runs a program beside other work. The function that it returns waits for it, and only that time counts."""
        outputs: list[Output | None] = [None]
        own = self.within(self.seconds_left())
        thread = threading.Thread(target=lambda: outputs.append(own.run(program, *arguments)))
        thread.start()

        def result() -> Output | None:
            started = time.monotonic()
            thread.join()
            has_hung = outputs[-1] is not None and outputs[-1].status is None  # then no later command is started
            self._durations.append(self._timeout if has_hung and self._timeout else time.monotonic() - started)
            return outputs[-1]

        return result


# For code that is given a directory to work in, such as a prefix or the cache, and not a host.
THIS_MACHINE = Machine()


def _process_of(user: Account | None) -> dict[str, Any]:
    """Another user's program learns nothing of root's environment."""
    if user is None:
        return {"env": {**os.environ, "LC_ALL": "C", **search_paths()}}
    environment = {**user.variables, "LC_ALL": "C", "PATH": whole_path()}
    return {"user": user.uid, "group": user.gid, "extra_groups": user.groups, "env": environment, "cwd": "/"}


def run_bounded(command: list[str], timeout: float | None, user: Account | None = None) -> Output:
    """Gives up on a program that does not end in time, even if it cannot be killed."""
    # Files, since an abandoned child would keep a pipe, and with it the SSH session, open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True, **_process_of(user)
        )
        # Popen's own wait with a timeout polls, which adds up to 50 ms to every command.
        waiter = threading.Thread(target=child.wait, daemon=True)
        waiter.start()
        waiter.join(timeout)
        status = child.returncode
        if status is None:
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
        return Output(status, _written(output), _written(errors))


def _written(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_LARGEST_FILE).decode("utf-8", "replace")
