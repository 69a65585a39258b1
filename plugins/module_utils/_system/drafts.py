"""The file in which new content waits until it is whole. Its writer locks it, so a killed writer's can be told."""

from __future__ import annotations

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_NAME = re.compile(r"\.gpufleet([0-9a-f]{12}|[0-9a-z_]{8})~")  # the second is that of earlier releases
_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL


@contextmanager
def reserved_name(folder: int) -> Iterator[str]:
    name = f".gpufleet{os.urandom(6).hex()}~"  # apt, modprobe and systemd all pass over a name with this ending
    try:
        yield name
    finally:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)


@contextmanager
def new(folder: int, mode: int) -> Iterator[tuple[str, BinaryIO]]:
    while True:
        with reserved_name(folder) as name, open(os.open(name, _CREATE, mode, dir_fd=folder), "w+b") as stream:
            if _lock(stream.fileno()):
                yield name, stream
                return


def _lock(descriptor: int) -> bool:
    """False if another run was quicker, and has taken it for abandoned."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # where there are no locks, nobody removes one
    return os.fstat(descriptor).st_nlink > 0


def remove_abandoned(path: str, dir_fd: int | None = None, owner: int | None = None) -> None:
    """In this directory. They are ours, or already the `owner`'s of the file that they were to replace."""
    with suppress(OSError), opened(path, os.O_DIRECTORY, dir_fd) as folder:
        for name in filter(_NAME.fullmatch, os.listdir(folder)):
            with suppress(OSError), opened(name, os.O_NOFOLLOW | os.O_NONBLOCK, folder) as draft:
                found = os.fstat(draft)
                if stat.S_ISREG(found.st_mode) and found.st_uid in (os.geteuid(), owner):
                    fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    os.unlink(name, dir_fd=folder)


@contextmanager
def opened(path: str, flags: int, dir_fd: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | flags, dir_fd=dir_fd)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
