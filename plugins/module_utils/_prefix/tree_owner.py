"""As whom root works in a prefix, and what becomes of the folders that root once made in another user's tree."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from .._download.context import RunContext
from .._errors import Refusal
from .._probe.machine import THIS_MACHINE
from .._probe.prefix_records import CUDNN, DIRECTORY, ENVIRONMENT, TOOLKIT, as_record, read_json, record_path
from .._probe.trust import Account, owner_of
from .._stored import CANNOT_READ
from .._system.accounts import as_account, as_root, require_trusted, worker_for
from .._system.disk import is_inside, require_room

_OWNERS = (TOOLKIT, CUDNN, ENVIRONMENT)
_OPEN = stat.S_IROTH | stat.S_IXOTH


def real_home(path: str) -> str:
    """With links resolved, unless a user's link would lead our work out of that user's tree."""
    real = os.path.realpath(path)
    if real != path and os.geteuid() == 0 and (user := owner_of(path)) and user != owner_of(real):
        raise Refusal(
            f"{path} leads to {real} by a link that the user {user.name} can change.",
            f"If {real} is meant, give that path.",
        )
    return real


def worker_in(home: str) -> Account | None:
    """None where this process works as itself."""
    for folder in (f"{home}/{DIRECTORY}", f"{home}/{DIRECTORY}/work"):
        if os.path.islink(folder):
            raise Refusal(f"{folder} is a link, and records have to lie in their own prefix.", "Remove that link.")
    paths = (home, f"{home}/{DIRECTORY}/work/journal.json", *(record_path(home, owner) for owner in _OWNERS))
    return next(filter(None, map(worker_for, paths)), None)


@contextmanager
def working_in(context: RunContext, home: str) -> Iterator[None]:
    user = worker_in(home)
    if user and not context.dry:
        with as_root():
            _hand_over(context, user, left_by_root(home))
    with as_account(user):
        yield


def require_room_in(home: str, needed_bytes: int) -> None:
    """For the user who is going to work there. It changes nothing."""
    user = worker_in(home)
    with as_account(None if user and left_by_root(home) else user):
        require_room(home, needed_bytes)
        require_room(f"{home}/{DIRECTORY}", 0)


@contextmanager
def working_among_modulefiles(context: RunContext, folder: str) -> Iterator[None]:
    """`folder` holds the links to the toolkits' modulefiles."""
    user, real, machine = worker_for(folder), os.path.realpath(folder), THIS_MACHINE
    with as_root():
        is_left = bool(user) and _is_roots(real) and user == owner_of(real)
        is_left = is_left and all(
            (machine.link(f"{real}/{name}") or "").endswith("/modulefile") or name == ".version"
            for name in os.listdir(real)
        )
        if user and is_left and not context.dry:
            _hand_over(context, user, [real])
    with as_account(None if is_left and context.dry else user):
        yield


def require_steady(home: str, names: Iterable[str]) -> None:
    """Refuses where another user could turn a folder on the way to one of them into a link while root works."""
    for folder in sorted({os.path.dirname(os.path.dirname(name)) for name in names} - {""}):
        require_trusted(f"{home}/{folder}")


def left_by_root(home: str) -> list[str]:
    """What an install as root made in a user's tree, where that user has to write. The records' folder comes last."""
    with as_root():
        real, records = os.path.realpath(home), f"{os.path.realpath(home)}/{DIRECTORY}"
        if os.geteuid() != 0 or not (user := owner_of(real)) or user != owner_of(home):
            return []
        if not _is_roots(records):
            return [real] if _is_roots(real) and not os.listdir(real) else []
        paths = [path for path in _made_by_us(real) if not is_inside(path, records)]
        paths += [folder for folder, __, __ in os.walk(records, topdown=False)]
        return [path for path in paths if _is_roots(path) and owner_of(path) == user]


def _made_by_us(home: str) -> list[str]:
    if os.path.isdir(f"{home}/conda-meta") or os.path.lexists(f"{home}/{DIRECTORY}/work"):  # no list tells
        return [*(folder for folder, __, __ in os.walk(home)), f"{home}/conda-meta/history"]
    paths = {home}
    for owner in _OWNERS:
        with suppress(*CANNOT_READ):
            record = as_record(read_json(THIS_MACHINE, record_path(home, owner)))
            paths |= {f"{home}/{name}" for name in record.directories}
            paths |= {home.rsplit("/", level)[0] or "/" for level in range(min(record.levels, home.count("/")))}
    return sorted(paths)


def _is_roots(path: str) -> bool:
    """Whether it is root's. A folder must be open for all to read, so that a new owner learns nothing."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    if stat.S_ISDIR(status.st_mode):
        return status.st_uid == 0 and status.st_mode & _OPEN == _OPEN
    return status.st_uid == 0 and stat.S_ISREG(status.st_mode) and status.st_nlink == 1


def _hand_over(context: RunContext, user: Account, paths: Sequence[str]) -> None:
    """The user could replace all of them anyway, from the folder above."""
    for path in paths:
        descriptor = _open_without_links(path)
        try:
            status = os.fstat(descriptor)
            is_open = status.st_mode & stat.S_IROTH and (stat.S_ISDIR(status.st_mode) or status.st_nlink == 1)
            if status.st_uid == 0 and is_open:
                os.fchown(descriptor, user.uid, status.st_gid or user.gid)
        finally:
            os.close(descriptor)
    if paths:
        context.warnings.append(
            f"{min(paths)} is in a tree of the user {user.name}. The directories that root made there now belong to"
            " that user, as whom all work there is done."
        )


def _open_without_links(path: str) -> int:
    descriptor = os.open("/", os.O_RDONLY)
    for name in path.split("/")[1:]:
        try:
            below = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
        finally:
            os.close(descriptor)
        descriptor = below
    return descriptor
