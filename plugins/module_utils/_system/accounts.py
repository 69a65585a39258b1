"""Root works in another user's tree as that user, so that no link or record there leads further than they can go."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from .._errors import Refusal
from .._probe.trust import Account, Exposure, exposure, owner_of

_IMPORT = builtins.__import__
_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ")
_roots_groups: list[tuple[int, list[int]]] = []  # while we work as another user


def is_root() -> bool:
    """Also while it works as another user."""
    return 0 in os.getresuid()[1:]


def worker_for(path: str) -> Account | None:
    """As whom root has to work there. None for itself, and without root. It refuses a place that has no one owner."""
    with as_root():
        if os.geteuid() != 0 or not (found := exposure(path)):
            return None
        if owner := owner_of(path):
            return owner
        raise untrusted(path, found)


def as_owner(path: str) -> AbstractContextManager[None]:
    """For all that reads or writes below `path`. Programs that it starts are that user's for good."""
    return as_account(worker_for(path))


def as_root() -> AbstractContextManager[None]:
    """Back from `as_owner` for a while, such as for the cache. It does nothing anywhere else."""
    return as_account(None) if _roots_groups else nullcontext()


def require_trusted(path: str) -> None:
    """For what root does as itself. It asks nothing of other users."""
    if os.geteuid() == 0 and (found := exposure(path)):
        raise untrusted(path, found)


def untrusted(path: str, found: Exposure) -> Refusal:
    if found.owns:
        fix = f"Choose a place that is root's alone, or run `chown -h root {found.part}` if you trust what it holds."
    elif os.path.isdir(found.part) and found.part != os.path.realpath(path):
        fix = f"Run `chmod go-w {found.part}`, or `chmod +t {found.part}` if others have to add files there."
    else:
        fix = f"Run `chmod go-w {found.part}`."
    return Refusal(f"Root does not use {path}, because {found}.", fix)


def process_of(user: Account | None) -> dict[str, Any]:
    """Arguments of subprocess.Popen for a program that runs as this user, and learns nothing of root's environment."""
    if user is None:
        return {"env": dict(os.environ)}
    kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    environment = {**kept, "HOME": user.home, "USER": user.name, "LOGNAME": user.name}
    return {"user": user.uid, "group": user.gid, "extra_groups": list(user.groups), "env": environment, "cwd": "/"}


@contextmanager
def as_account(user: Account | None) -> Iterator[None]:
    """None is root. It holds for all threads, so enter it before they start."""
    if not is_root() or (user.uid if user else 0) == os.geteuid():
        yield
        return
    before = (os.geteuid(), os.getegid(), os.getgroups())
    is_first = not _roots_groups
    if is_first:
        _libc()
        _roots_groups.append(before[1:])
        builtins.__import__ = _import_as_root
    try:
        _become(*((user.uid, user.gid, list(user.groups)) if user else (0, *_roots_groups[0])))
        yield
    finally:
        _become(*before)
        if is_first:
            _roots_groups.clear()
            builtins.__import__ = _IMPORT


def _become(uid: int, gid: int, groups: list[int]) -> None:
    """The saved user ID stays root's, which is the way back. The kernel drops it when a program starts."""
    os.setresuid(0, 0, 0)
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, 0)


def _import_as_root(*arguments: Any, **named: Any) -> Any:
    """Ansible keeps our own code where only root can read it."""
    with reading_as_root():
        return _IMPORT(*arguments, **named)


@contextmanager
def reading_as_root() -> Iterator[None]:
    """For this thread alone, while others go on as the user. Only for paths that root trusts."""
    if not _roots_groups or os.geteuid() == 0:
        yield
        return
    before = _libc().setfsuid(0)
    try:
        yield
    finally:
        _libc().setfsuid(before)


@cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None)
