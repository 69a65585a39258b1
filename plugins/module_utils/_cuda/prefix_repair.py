"""Repairs a toolkit or cuDNN in a prefix from its record alone, so that it need not be asked for again."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

from .._download.context import RunContext
from .._errors import Refusal
from .._prefix import tree
from .._prefix.tree_owner import real_home
from .._probe.damage.file_status import REPLACED
from .._probe.prefix_records import CUDNN, TITLES, TOOLKIT, PrefixRecord, record_path
from .._probe.trust import exposure
from .._session.session import Session
from .._text import some
from .own_prefixes import is_installed_here, recorded_cudnn, recorded_toolkits
from .prefix_methods import install_by_conda, is_conda


def homes_with_records(session: Session, owner: str, but: Collection[str | None]) -> list[str]:
    """The prefixes that this host's record names, or that this user's runs installed. A copy is left out."""
    recorded = {*recorded_toolkits(session), *recorded_cudnn(session)}
    return [
        home
        for home in sorted({*recorded, *(toolkit.path for toolkit in session.host.toolkits)})
        if home not in but
        and os.path.exists(path := record_path(home, owner))
        and (home in recorded or (not exposure(path) and is_installed_here(session, home, owner)))
    ]


def report_replaced(session: Session, home: str, owner: str) -> None:
    if theirs := tree.inspected(session.context, home, owner).named(REPLACED):
        back = "Set replace: true for cuDNN" if owner == CUDNN else "Delete them and run again"
        session.ledger.warnings.append(
            f"Replaced or edited by hand in {home}, and so left alone: {some(theirs)}."
            f" {back} to get the installed release back."
        )


def repair_named(session: Session, prefix: str | None, owner: str) -> None:
    """For a module's state `repaired`."""
    home = real_home(os.path.abspath(os.path.expanduser(prefix))) if prefix else None
    if home is None or not os.path.exists(record_path(home, owner)):
        raise Refusal(
            f"{home} has no record of an install by this collection." if home else "A repair needs a directory.",
            f"Give the directory that it was installed into as {'prefix' if owner == TOOLKIT else 'cuda_home'}.",
        )
    repair(session, home, owner)
    report_replaced(session, home, owner)


def repair(session: Session, home: str, owner: str) -> None:
    """Refuses where something is broken and its source cannot be had."""
    context = session.context
    if not tree.broken(context, home, owner):
        return
    if is_conda(session, home):
        from .._prefix.conda.state import read_record

        conda = read_record(home, owner)  # it refuses one that cannot be read
        if have := conda and conda.installed:
            install_by_conda(session, owner, home, have.version, have.cuda_major, have.components)
    elif record := tree.recorded(home, owner):
        _install_again(context, home, owner, record)


def _install_again(context: RunContext, home: str, owner: str, record: PrefixRecord) -> None:
    """The release that was there goes back, with no check against this host's GPUs and driver."""
    from .cudnn.archive import ensure_cudnn_archive
    from .toolkit.archive import ensure_toolkit_archive
    from .toolkit.runfile import ensure_toolkit_runfile

    have, (src, checksum) = record.installed, _source(context, home, owner, record)
    same: dict[str, Any] = {"version": have.version, "components": have.components}
    source: dict[str, Any] = {"src": src, "checksum": checksum, "check": lambda *__: None}
    if owner == CUDNN:
        ensure_cudnn_archive(context, cuda_home=home, cuda_major=have.cuda_major, replace=False, **same, **source)
    elif have.method == "archive":
        ensure_toolkit_archive(context, home=home, **same)
    else:
        ensure_toolkit_runfile(context, home=home, **same, **source)


def _source(context: RunContext, home: str, owner: str, record: PrefixRecord) -> tuple[str | None, str | None]:
    from .._prefix.sources import find_again

    installed = record.installed
    found = find_again(context, home, owner, record) if installed.source else (None, None)
    if found is None:
        variable = "cuda_toolkit" if owner == TOOLKIT else "cudnn"
        raise Refusal(
            f"{TITLES[owner]} {installed.version} in {home} has files that are missing or damaged:"
            f" {some(tree.broken(context, home, owner))}. It came from a src ({record.origin or installed.source})"
            " that is gone, has changed, or could have been changed by another user.",
            f"Give that src with the prefix {home} in {variable}_version, or remove it with {variable}_state: absent.",
        )
    return found
