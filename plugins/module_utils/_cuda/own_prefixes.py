"""Which prefixes this host's own runs installed. A record there may be a copy, or another user's or host's."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from .._formats.install_record import Entry, Wanted, toolkit_component
from .._prefix import tree
from .._probe.prefix_records import CUDNN, DIRECTORY, TOOLKIT, as_record, is_ours, read_json, record_path
from .._probe.trust import owner_of
from .._session.session import Session
from .._stored import CANNOT_READ, DAMAGE
from .toolkit.environment import is_script_for

CUDNN_IN = "cudnn-in-"  # before a home, the name of its cuDNN in the host's record


def component_of(home: str, owner: str = TOOLKIT) -> str:
    """The name of a prefix's entry in the host's record. A toolkit's entry also lists its packages and compiler."""
    if owner == CUDNN:
        return CUDNN_IN + home
    name = home.removeprefix("/usr/local/")
    return name if name.startswith("cuda-") and "/" not in name else toolkit_component(f"in-{home}")


def recorded_toolkits(session: Session) -> dict[str, str]:
    """The versions of the toolkits in the host's record, by home. Only root keeps that record."""
    entries = session.ledger.record.in_use if session.privileged else {}
    toolkits = {name: entry.wanted for name, entry in entries.items() if name.startswith("cuda-") and entry.wanted}
    return {wanted.home or f"/usr/local/{name}": str(wanted.version) for name, wanted in toolkits.items()}


def recorded_cudnn(session: Session) -> list[str]:
    """The homes into which root's runs put a cuDNN."""
    names = session.ledger.record.in_use if session.privileged else ()
    return [name.removeprefix(CUDNN_IN) for name in names if name.startswith(CUDNN_IN)]


def _entry(session: Session, home: str, owner: str) -> Entry:
    return session.ledger.record.entry(component_of(home, owner)) if session.privileged else Entry()


def is_installed_here(session: Session, home: str, owner: str) -> bool:
    """Whether this host's runs installed it. For a prefix without a record, the host's record decides."""
    wanted = _entry(session, home, owner).wanted
    is_listed = bool(wanted.home) and not wanted.found
    try:
        stored = read_json(session.machine, record_path(home, owner))
        signature = stored.get("installed_by")
    except CANNOT_READ:  # whoever goes on to remove it says what is wrong
        return is_listed or not is_ours(session.machine, home, owner)
    if signature:
        listed = [*recorded_toolkits(session), *recorded_cudnn(session)]
        names = [home, *(name for name in listed if os.path.realpath(name) == home)]  # it was moved, and left a link
        return signature in map(session.context.signature, names)
    if os.path.islink(home) or wanted.found:
        return False
    writer = os.stat(record_path(home, owner)).st_uid
    if writer != session.user and not (session.privileged and _was_given_away(home, owner, stored, writer)):
        return False
    return is_listed or _is_unlisted_install(session, home, owner, stored, writer)


def _was_given_away(home: str, owner: str, stored: Any, writer: int) -> bool:
    """Whether root's record may have become this user's: by chown, or in a repair as the tree's owner."""
    from .._prefix.file_times import swept_at

    if not (user := owner_of(home)) or user.uid != writer:
        return False
    if stored["format"] > 1 or "listed" in stored or "conda" in stored:
        return True
    with suppress(*DAMAGE):
        return swept_at(home, owner, as_record(stored)) is not None
    return False


def _is_unlisted_install(session: Session, home: str, owner: str, stored: Any, writer: int) -> bool:
    """Whether an earlier release installed it. That signed no record, and listed only some prefixes for the host."""
    if owner == CUDNN and (is_ours(session.machine, home, TOOLKIT) or _entry(session, home, TOOLKIT).roots):
        return is_installed_here(session, home, TOOLKIT)
    was_never_listed = not session.privileged or (stored["format"] == 1 and (owner == CUDNN or "conda" in stored))
    if writer != session.user or not was_never_listed:
        return False
    if owner == TOOLKIT and (is_original := is_script_for(home)) is not None:
        return is_original
    folder = os.stat(f"{home}/{DIRECTORY}")
    return folder.st_ctime_ns == folder.st_mtime_ns  # cp -a and rsync set the mtime back


def is_our_toolkit(session: Session, home: str) -> bool:
    return home in recorded_toolkits(session) and is_installed_here(session, home, TOOLKIT)


def list_prefix(session: Session, home: str, owner: str, version: str) -> None:
    """Adds it to the host's record, so that facts and repairs find it wherever it is."""
    entry = _entry(session, home, owner)
    if not entry.wanted.home:
        is_found = not is_installed_here(session, home, owner)
        entry.wanted = Wanted(installer=str(session.context.installer), found=is_found)
    entry.wanted = replace(entry.wanted, version=version, home=home)


@contextmanager
def listed_ahead(session: Session, home: str, owner: str, version: str) -> Iterator[None]:
    """Lists the prefix before its first install, so that `uninstall` finds one that was interrupted."""
    entry = _entry(session, home, owner)
    if entry.wanted.home or is_ours(session.machine, home, owner):
        yield
        return
    earlier = entry.wanted
    list_prefix(session, home, owner, version)
    if session.privileged:
        session.ledger.save()
    try:
        yield
    except Exception:
        if session.privileged and not is_ours(session.machine, home, owner) and not tree.interrupted(home):
            entry.wanted = earlier
            with suppress(OSError):
                session.ledger.save()
        raise


def shared_with_others(session: Session, home: str) -> str | None:
    from .._probe.sharing import sharing

    return sharing(session.machine, home) if session.privileged else None


def may_go_unnamed(session: Session, home: str, owner: str, takes_all: bool) -> bool:
    """Whether a removal that names no prefix may take this one. Warns if not. `takes_all`: nor is a version named."""
    if not is_ours(session.machine, home, owner) and not tree.interrupted(home):
        return True
    if not is_installed_here(session, home, owner):
        reason = "was not installed there by this host's runs" + ("" if session.privileged else " as this user")
    elif takes_all and (how := shared_with_others(session, home)):
        reason = f"{how}, where other hosts may use it"
    else:
        return True
    title, role = ("CUDA", "cuda_toolkit") if owner == TOOLKIT else ("cuDNN", "cudnn")
    session.ledger.warnings.append(
        f"{title} in {home} {reason}, so it stays. To remove it, run provision with {role}_state: absent and"
        f" {role}_version: {{prefix: {home}}}."
    )
    return False
