"""Root works in another user's tree as that user, so that no link or record there leads further than they can go."""

from __future__ import annotations

import builtins
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from .._errors import Refusal
from .._probe.trust import Account, Exposure, exposure, owner_of

_IMPORT = builtins.__import__
_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ", "HOME", "USER", "LOGNAME")
_PERSONAL_VARIABLES = ("HOME", "USER", "LOGNAME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")


@dataclass(frozen=True)
class _Identity:
    uid: int
    gid: int
    groups: Sequence[int]
    variables: Mapping[str, str]


_root: list[_Identity] = []  # while we work as another user


def worker_for(path: str) -> Account | None:
    """As whom root has to work there. None for itself, and without root. It refuses a place that has no one owner."""
    with as_root():
        if os.geteuid() != 0 or not (found := exposure(path)):
            return None
        if owner := owner_of(path):
            return owner
        raise untrusted(path, found)


def as_reader(path: str) -> AbstractContextManager[None]:
    """Takes on the owner of `path` for work that writes nothing. That is never refused."""
    with as_root():
        owner = owner_of(path) if os.geteuid() == 0 else None
    return as_account(owner)


def works_as_another() -> bool:
    return bool(_root) and os.geteuid() != 0


def as_root() -> AbstractContextManager[None]:
    """Back from `as_account` for a while, such as for the cache. It does nothing anywhere else."""
    return as_account(None) if _root else nullcontext()


def require_trusted(path: str) -> None:
    """For what root does as itself. It asks nothing of other users."""
    if os.geteuid() == 0 and (found := exposure(path)):
        raise untrusted(path, found)


def untrusted(path: str, found: Exposure) -> Refusal:
    if found.owns:
        fix = f"Choose a place that is root's alone, or run `chown -h root {found.part}` if you trust what it holds."
    elif os.path.isdir(found.part) and found.part != os.path.realpath(path):
        fix = f"Run `chmod go-w {found.part}` or `chmod +t {found.part}`, or give it to one account with `chown`."
    else:
        fix = f"Run `chmod go-w {found.part}`."
    return Refusal(f"Root does not use {path}, because {found}.", fix)


def child_environment(*kept: str) -> dict[str, str]:
    """Another user's program learns nothing of root's variables, but for those whose names match one of `kept`."""
    patterns = (*_KEPT_VARIABLES, *kept) if works_as_another() else ("*",)
    return {name: value for name, value in os.environ.items() if any(fnmatchcase(name, one) for one in patterns)}


@contextmanager
def as_account(user: Account | None) -> Iterator[None]:
    """None is root. It holds for all threads, so enter it before they start."""
    is_root = 0 in os.getresuid()[1:]  # also while root works as another user
    if not is_root or (user.uid if user else 0) == os.geteuid():
        yield
        return
    personal = {name: os.environ[name] for name in _PERSONAL_VARIABLES if name in os.environ}
    before, is_first = _Identity(os.geteuid(), os.getegid(), os.getgroups(), personal), not _root
    if is_first:
        _libc()
        _root.append(before)
        builtins.__import__ = _import_as_root
    try:
        _become(_Identity(user.uid, user.gid, user.groups, user.variables) if user else _root[0])
        yield
    finally:
        _become(before)
        if is_first:
            _root.clear()
            builtins.__import__ = _IMPORT


def _become(identity: _Identity) -> None:
    """The saved user ID stays root's, which is the way back. The kernel drops it when a program starts."""
    os.setresuid(0, 0, 0)
    os.setgroups(identity.groups)
    os.setresgid(identity.gid, identity.gid, identity.gid)
    os.setresuid(identity.uid, identity.uid, 0)
    for name in _PERSONAL_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(identity.variables)
    tempfile.tempdir = None  # root's may be closed to others


def _import_as_root(*arguments: Any, **named: Any) -> Any:
    """Ansible keeps our own code where only root can read it. Other threads go on as the user meanwhile."""
    before = _libc().setfsuid(0)
    try:
        return _IMPORT(*arguments, **named)
    finally:
        _libc().setfsuid(before)


@cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None)
