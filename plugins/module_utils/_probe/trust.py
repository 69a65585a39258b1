"""Who can change what a path names. Root trusts only what root alone can change."""

from __future__ import annotations

import grp
import os
import pwd
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from .acls import nfs4_writers, posix_writers

NOBODY = 65534
_DEBIANS_STAFF = 50
_MOST_LINKS = 40
_SYSTEM = ("/", "/usr", "/usr/bin")  # whoever can change these has the shell and the Python that run us


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str

    @property
    def variables(self) -> dict[str, str]:
        return {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}


@dataclass(frozen=True)
class Exposure:
    """Someone else can change `part`: a user, a group, or with neither of them everyone."""

    part: str
    uid: int | None = None
    gid: int | None = None
    owns: bool = False
    is_link: bool = False

    @property
    def name(self) -> str:
        """The number, where this host has no name for it."""
        if self.uid is not None:
            return account(self.uid).name
        return "" if self.gid is None else _group_name(self.gid)

    def __str__(self) -> str:
        who = f"the {'group' if self.uid is None else 'user'} {self.name}" if self.name else "every user"
        return f"{who} can change {self.part}"


def account(uid: int) -> Account:
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:  # files from an archive or another host
        return Account(str(uid), uid, NOBODY, (), "/nonexistent")
    return Account(entry.pw_name, uid, entry.pw_gid, tuple(os.getgrouplist(entry.pw_name, entry.pw_gid)), entry.pw_dir)


def exposure(*paths: str) -> Exposure | None:
    """The first reason not to trust one of them. Root and this process's user are trusted. They need not exist."""
    return next((found for path in paths for found in exposures(path)), None)


def exposures(path: str) -> Iterator[Exposure]:
    """Who else can change the path, in the order in which the kernel walks it, through every link."""
    parts = list(_walk(path))
    for part, status in parts:
        # In a sticky folder others can add a name, and cannot touch ours.
        yield from exposures_of(part, status, passed_through=part != parts[-1][0] or not os.path.lexists(path))


def exposures_of(part: str, status: os.stat_result, passed_through: bool = False) -> Iterator[Exposure]:
    """Who else can change this one file or folder."""
    trusted, mode = (0, os.geteuid()), status.st_mode
    if status.st_uid not in trusted and not _is_from_the_host(part, status.st_uid):
        yield Exposure(part, status.st_uid, owns=True, is_link=stat.S_ISLNK(mode))
    is_sticky = stat.S_ISDIR(mode) and mode & stat.S_ISVTX
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)) or (passed_through and is_sticky):
        return
    if mode & stat.S_IWOTH:
        yield Exposure(part)
    by_mode = posix_writers(part, status.st_gid) if mode & stat.S_IWGRP else ([], [])
    for users, groups in (by_mode, nfs4_writers(part)):
        yield from (Exposure(part, uid) for uid in users if uid not in trusted)
        yield from (Exposure(part, gid=gid) for gid in groups if not _is_trusted_group(gid))


def exposures_below(top: str) -> Iterator[Exposure]:
    """Who else can change the path, anything in it, or the targets of its links."""
    yield from exposures(top)
    waiting, seen = [os.path.realpath(top)], set()
    while waiting:
        if (folder := waiting.pop()) in seen:
            continue
        seen.add(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield from exposures(entry.path)
                else:
                    yield from exposures_of(entry.path, entry.stat(follow_symlinks=False))
                if entry.is_dir():
                    waiting.append(os.path.realpath(entry.path) if entry.is_symlink() else entry.path)


def is_among(found: Exposure, uids: Collection[int]) -> bool:
    return all(uid in uids for uid in users_of(found))


def owner_of(path: str) -> Account | None:
    """The user whose tree it is in: the last owner on the way, up to the first link that a user controls.

    Where root owns it all, the only user who may write there. None where there is no such user.
    """
    uid = None
    for __, status in _walk(path):
        uid = status.st_uid or uid
        if uid and stat.S_ISLNK(status.st_mode):
            break
    if uid is None:
        writers = {user for found in exposures(path) for user in users_of(found)}
        uid = writers.pop() if len(writers) == 1 else None
    return None if uid is None else account(uid)


def _walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """Every folder, link and file on the way, as far as they exist and can be seen."""
    names, folder, links = (path if os.path.isabs(path) else f"{os.getcwd()}/{path}").split("/")[::-1], "/", 0
    while names and links <= _MOST_LINKS:
        if (name := names.pop()) in ("", "."):
            continue
        part = os.path.normpath(os.path.join(folder, name))
        try:
            status = os.lstat(part)
            target = os.readlink(part) if stat.S_ISLNK(status.st_mode) else None
        except (OSError, ValueError):
            return
        if part not in _SYSTEM:
            yield part, status
        if target is None:
            folder = part
        else:
            names += target.split("/")[::-1]
            folder, links = "/" if os.path.isabs(target) else folder, links + 1


def _is_trusted_group(gid: int) -> bool:
    if gid in (0, os.getegid()):
        return True
    if _group_name(gid) != "staff":
        return False
    # Where Debian gives /usr/local to staff, that group owns the start of root's PATH, and is root by its policy.
    with suppress(OSError):
        if (local := os.stat("/usr/local")).st_gid == gid and local.st_mode & stat.S_IWGRP:
            return True
    # Elsewhere its packages have left folders of that group below, and it is empty.
    return gid == _DEBIANS_STAFF and not grp.getgrgid(gid).gr_mem and not _users_in_first_group(gid)


@cache
def _users_in_first_group(gid: int) -> frozenset[int]:
    return frozenset(entry.pw_uid for entry in pwd.getpwall() if entry.pw_gid == gid)


def _is_from_the_host(part: str, uid: int) -> bool:
    """A container without root on its host gets the driver's files read-only, and sees their owner as nobody."""
    if uid == NOBODY:
        with suppress(OSError), open("/proc/self/uid_map") as ids:
            is_container = ids.read().split() != ["0", "0", "4294967295"]
            return is_container and not os.path.islink(part) and bool(os.statvfs(part).f_flag & os.ST_RDONLY)
    return False


def _group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


def users_of(found: Exposure) -> set[int | None]:
    """None stands for those who cannot be listed. A group with an account of its own name is that account's."""
    if found.gid is None:
        return {found.uid}
    with suppress(KeyError):
        group = grp.getgrgid(found.gid)
        with suppress(KeyError):
            if (namesake := pwd.getpwnam(group.gr_name)).pw_gid == found.gid:
                return {namesake.pw_uid}
        members = {pwd.getpwnam(name).pw_uid for name in group.gr_mem}
        members |= _users_in_first_group(found.gid)
        return {*members - {0}} or {None}
    return {None}
