"""The one way to write a file, and to keep a copy of one that someone edited. For hosts and the controller."""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from .._errors import Refusal
from . import drafts

SAVED = "/var/lib/gpufleet/saved"  # for copies that cannot lie beside their file
_ACL = "system.posix_acl_access"
_OF_THE_OLD_CONTENT = ("security.ima", "security.evm", "security.capability")
_SEARCH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_MOST_LINKS = 40


@dataclass(frozen=True)
class Attributes:
    uid: int
    gid: int
    mode: int
    extended: dict[str, bytes]  # the ACL and the SELinux label are among them


def read_attributes(path: str) -> Attributes:
    found, extended = os.stat(path), {}
    with suppress(OSError, AttributeError):  # not on every file system, and not on macOS
        for name in os.listxattr(path):
            with suppress(OSError):
                extended[name] = os.getxattr(path, name)
    for name in _OF_THE_OLD_CONTENT:
        extended.pop(name, None)
    return Attributes(found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode), extended)


def write(path: str, data: bytes, mode: int | None = 0o644, **options: Any) -> None:
    """Writes a whole file through `replacing`, and takes its options."""
    with replacing(path, mode, **options) as stream:
        stream.write(data)


@contextmanager
def replacing(
    path: str,
    mode: int | None = 0o644,
    *,
    private: bool = False,
    like: Attributes | None = None,
    keep_hard_links: bool = True,
    anew: bool = False,
) -> Iterator[BinaryIO]:
    """What is written to the stream takes the file's place at the end: whole or not at all, and synced.

    A file that exists keeps its links and its attributes, or gets those of `like`. A new one gets `mode`, or with None
    what the umask gives. A `private` file that everyone could read is closed to all but its owner.
    A mount point, or a file with a second name, can only be written in place. That follows once the draft is whole.
    With `anew`, nothing is kept: a new file of this user's takes the place of the file or link that is there.
    """
    with _located(path, follow=not anew) as (folder, real):
        name = os.path.basename(real)
        old = None if anew else _status(folder, name)
        if old and not stat.S_ISREG(old.st_mode):
            raise Refusal(f"{path} cannot be written: {real} is not a regular file.", "Move it away, and run again.")
        wanted = like or (read_attributes(real) if old else None)
        if wanted and private and wanted.mode & stat.S_IROTH:
            extended = {key: value for key, value in wanted.extended.items() if key != _ACL}
            wanted = replace(wanted, mode=wanted.mode & 0o700, extended=extended)
        first_mode = 0o666 if mode is None and not wanted and not private else 0o600
        drafts.remove_abandoned(".", folder, wanted.uid if wanted else None)
        # pylint: disable-next=contextmanager-generator-missing-cleanup
        with drafts.new(folder, first_mode) as (draft, stream):
            descriptor = stream.fileno()
            yield stream
            stream.flush()
            complete = _set_attributes(descriptor, wanted) if wanted else True
            if not wanted and mode is not None and not private:
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
            in_place = old and (not complete or (keep_hard_links and old.st_nlink > 1))
            if in_place and os.access(name, os.W_OK, dir_fd=folder):
                _overwrite(folder, name, stream, wanted)
                return
            try:
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                _overwrite(folder, name, stream, wanted)
        sync_directory(".", folder)


def move_into_place(draft: str, path: str) -> None:
    """For a draft that another program wrote, beside a file of root's that there is no room to copy."""
    with open(draft, "rb") as file:
        _set_attributes(file.fileno(), read_attributes(path))
        os.fsync(file.fileno())
    os.replace(draft, path)
    sync_directory(os.path.dirname(path))


def give_attributes(path: str, wanted: Attributes) -> None:
    """To a new file that is not in its place yet, as far as this user may."""
    with open(path, "rb") as file:
        _set_attributes(file.fileno(), wanted)


def set_link(path: str, target: str) -> None:
    """Puts a symbolic link in the place of whatever file or link is there."""
    with _located(path, follow=False) as (folder, real):
        with drafts.reserved_name(folder) as draft:
            os.symlink(target, draft, dir_fd=folder)
            os.replace(draft, os.path.basename(real), src_dir_fd=folder, dst_dir_fd=folder)
        sync_directory(".", folder)


def remove(path: str, follow: bool = False) -> None:
    """The file, or the link itself, or with `follow` what the link leads to. It need not be there."""
    if (os.path.exists if follow else os.path.lexists)(path):
        with _located(path, follow) as (folder, real), suppress(FileNotFoundError):
            drafts.remove_abandoned(".", folder)
            os.unlink(os.path.basename(real), dir_fd=folder)


def copy_name(path: str, data: bytes | None = None, apart: bool = False, root: str = "") -> str:
    """Where `keep_copy` puts it. apt, dnf, modprobe, systemd and CDI all pass over a name with this ending."""
    data = Path(root + path).read_bytes() if data is None else data
    base = SAVED + path if apart or path.startswith("/run/") else path  # /run is empty after a reboot
    name, number = f"{base}.gpufleet.save", 1
    while os.path.lexists(real := root + name):
        if stat.S_ISREG(os.lstat(real).st_mode) and Path(real).read_bytes() == data:
            break
        number += 1
        name = f"{base}.gpufleet-{number}.save"
    return name


def keep_copy(
    path: str, data: bytes | None = None, like: Attributes | None = None, apart: bool = False, root: str = ""
) -> str:
    """Saves the file, or `data` that it held, for the same readers. Overwrites no earlier copy. Returns the name."""
    data = Path(root + path).read_bytes() if data is None else data
    name = copy_name(path, data, apart, root)
    if name.startswith(f"{SAVED}/"):
        os.makedirs(root + os.path.dirname(SAVED), exist_ok=True)
        os.makedirs(root + SAVED, 0o700, exist_ok=True)  # the file's own directory may have been what protected it
    if not os.path.lexists(root + name):
        like = like or (read_attributes(root + path) if os.path.exists(root + path) else None)
        write(root + name, data, 0o600, like=like)
    return name


def sync_directory(path: str, dir_fd: int | None = None) -> None:
    """Makes a new name in it outlast a power cut."""
    with suppress(PermissionError), drafts.opened(path, os.O_DIRECTORY, dir_fd) as descriptor:
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot
                raise


@contextmanager
def _located(path: str, follow: bool = True) -> Iterator[tuple[int, str]]:
    """The file's real directory, made if missing and held open so that no one can swap it, and its real path.

    Another user's link is followed only to what that user owns.
    """
    parts, real, links = os.path.join(os.getcwd() if path[:1] != "/" else "/", path).split("/")[::-1], "/", 0
    foreign: dict[str, int] = {}
    folder = os.open("/", _SEARCH)

    def require_same_owner(found: os.stat_result | None) -> None:
        owner = (found or os.fstat(folder)).st_uid
        for link in (link for link, uid in foreign.items() if uid != owner and os.geteuid() == 0):
            raise Refusal(
                f"{path} is not written: the link {link} belongs to uid {foreign[link]}, and its target does not.",
                f"Remove that link. If it is right, give it to root: `chown -h root {link}`.",
            )

    try:
        while True:
            name = parts.pop() or "."
            found, here = _status(folder, name), os.path.normpath(os.path.join(real, name))
            if found and stat.S_ISLNK(found.st_mode) and (parts or follow):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                if found.st_uid:
                    foreign[here] = found.st_uid
                target = os.readlink(name, dir_fd=folder)
                parts += target.split("/")[::-1]
                if target[0] != "/":
                    continue
                name = here = "/"
            elif not parts:
                require_same_owner(found if follow else None)
                yield folder, here
                return
            elif not found:
                require_same_owner(None)
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                    sync_directory(".", folder)
            inner = os.open(name, _SEARCH, dir_fd=folder)
            os.close(folder)
            folder, real = inner, here
    finally:
        os.close(folder)


def _set_attributes(descriptor: int, wanted: Attributes) -> bool:
    """False if we may not set them all."""
    complete, found = True, os.fstat(descriptor)
    for uid, gid, differs in (
        (-1, wanted.gid, found.st_gid != wanted.gid),
        (wanted.uid, -1, found.st_uid != wanted.uid),
    ):
        try:
            if differs:
                os.fchown(descriptor, uid, gid)
        except OSError:
            complete = False
    if _ACL not in wanted.extended:
        with suppress(OSError, AttributeError):
            os.removexattr(descriptor, _ACL)  # the directory's default
    for name, value in wanted.extended.items():
        try:
            os.setxattr(descriptor, name, value)
        except OSError:
            complete = False
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != wanted.mode:
        os.fchmod(descriptor, wanted.mode)
    return complete


def _overwrite(folder: int, name: str, draft: BinaryIO, wanted: Attributes | None) -> None:
    with open(os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=folder), "wb") as file:
        if wanted:
            _set_attributes(file.fileno(), wanted)
        draft.seek(0)
        shutil.copyfileobj(draft, file)
        file.truncate()
        os.fsync(file.fileno())


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None
