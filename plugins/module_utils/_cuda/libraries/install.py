"""Installs and removes the libraries, by whichever method."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..._catalog.libraries import LIBRARIES
from ..._errors import Refusal
from ..._formats.install_record import Wanted
from ..._formats.lockfile import Release
from ..._options.libraries import ARCHIVE, PACKAGE, VARIABLE, RequestedLibrary, read_libraries
from ..._packages.removal import plan_removal, remove_packages
from ..._plan.libraries import LibraryChoice, Served, choose_libraries, installed_builds
from ..._prefix import tree
from ..._probe.cuda.libraries import ENTRY
from ..._probe.model import System
from ..._probe.prefix_records import is_ours
from ..._session.session import Session
from ..._stored import from_stored
from ..._version import major
from ..own_prefixes import is_installed_here, recorded_toolkits, shared_with_others
from .packages import ensure_packages

_IN = "-in-"  # between a library's name and a home, in the host's record


def chosen(
    session: Session,
    libraries: object,
    toolkits: Sequence[Served],
    releases: Mapping[str, Any] | None,
    as_if_new: bool = False,
) -> list[LibraryChoice]:
    """`releases` are those of a lockfile, as it stores them. `as_if_new` passes over the toolkits not asked for."""
    system, requested = session.host.system, read_libraries(libraries)
    if not system.row:
        requested = [_as_archive(system, row) for row in requested] if toolkits else []
    packages = session.host.packages if session.privileged else None
    on_host = [major(row.version) for row in session.host.toolkits if row.version and not as_if_new]
    locked = None if releases is None else {key: from_stored(Release, row) for key, row in releases.items()}
    return choose_libraries(requested, toolkits, packages, session.ledger.warnings, locked, on_host)


def _as_archive(system: System, row: RequestedLibrary) -> RequestedLibrary:
    """On a system whose packages we do not manage."""
    if row.method == PACKAGE or not (row.src or row.library.manifest_key):
        raise Refusal(
            f"{system.distribution} is not supported for packages, and {row.library.title} would come as one.",
            f"Leave method out, or give NVIDIA's wheel or archive as its src in {VARIABLE}.",
        )
    return row._replace(method=ARCHIVE)


def ensure_library(session: Session, choice: LibraryChoice) -> str | None:
    """Returns its version, where that is known."""
    if choice.home is None:
        return ensure_packages(session.installer, choice)
    from .archive import ensure_archive

    home, before = session.machine.path(choice.home), len(session.ledger.changes)
    src = os.path.expanduser(choice.src) if choice.src else None
    version = ensure_archive(session.context, choice._replace(src=src), home)
    if session.privileged and len(session.ledger.changes) > before:  # so that uninstall finds it in any toolkit
        entry = session.ledger.record.entry(f"{ENTRY}{choice.library.name}{_IN}{choice.home}")
        entry.wanted = Wanted(version=version, installer=str(session.context.installer))
    return version


def remove_from_home(session: Session, home: str, names: Iterable[str] = LIBRARIES) -> None:
    for name in names:
        if is_ours(session.machine, home, name):
            tree.remove(session.context, session.machine.path(home), name)
        if session.privileged:
            session.ledger.record.entry(f"{ENTRY}{name}{_IN}{home}").wanted = Wanted()


def remove_libraries(session: Session, names: Collection[str], named_homes: Collection[str] = ()) -> None:
    """Without `names`, all that this host's runs installed. A home that other hosts may use has to be named."""
    record = session.ledger.record
    for name in names or LIBRARIES:
        start = f"{ENTRY}{name}{_IN}"
        listed = [entry.removeprefix(start) for entry in record.in_use if entry.startswith(start)]
        homes = {*listed, *recorded_toolkits(session), *named_homes, *(row.path for row in session.host.toolkits)}
        for home in sorted(homes):
            if home in named_homes or _may_go_unnamed(session, home, name):
                remove_from_home(session, home, [name])
            elif session.privileged:
                record.entry(start + home).wanted = Wanted()
        if not session.privileged:
            continue
        if not record.entry(ENTRY + name).roots and names and installed_builds(LIBRARIES[name], session.host.packages):
            session.ledger.leave_alone(LIBRARIES[name].title)
        if ENTRY + name in record.in_use:
            remove_packages(session.installer, ENTRY + name, *plan_removal(session.installer, ENTRY + name))
            if LIBRARIES[name].folder:
                session.ledger.run("ldconfig")


def _may_go_unnamed(session: Session, home: str, name: str) -> bool:
    if not is_ours(session.machine, home, name):
        return True
    how = shared_with_others(session, home)
    if is_installed_here(session, home, name) and not how:
        return True
    reason = f"{how}, where other hosts may use it" if how else "was not installed there by this host's runs"
    session.ledger.warnings.append(
        f"{LIBRARIES[name].title} in {home} {reason}, so it stays. To remove it, run provision with"
        f" {VARIABLE}_state: absent and cuda_toolkit_version: {{prefix: {home}}}."
    )
    return False
