"""Takes our repository entries off a host, and their keys and credentials unless an entry that stays uses them."""

from __future__ import annotations

from collections.abc import Iterable

from .._formats.install_record import SHARED, Wanted
from .._system.ledger import Ledger
from .apt.files import CA_SETTING, CREDENTIALS, SOURCES, host_sources
from .installer import Installer


def remove_repositories(installer: Installer) -> None:
    """Once nothing that we installed needs them."""
    ledger, record = installer.ledger, installer.ledger.record
    if any(entry.packages for name, entry in record.in_use.items() if name != SHARED):
        return
    shared = record.entry(SHARED)
    drop_repository_files(ledger, shared.files)
    shared.wanted = Wanted()
    if keys := shared.rpm_keys:
        ledger.act("remove the repository keys from rpm", lambda: installer.manager.forget_keys(keys))
        shared.rpm_keys = []
    ledger.save()


def drop_repository_files(ledger: Ledger, paths: Iterable[str]) -> None:
    """The entries go first, so that an interrupted run leaves none without its key."""
    paths = sorted(paths, reverse=True)
    for path in (path for path in paths if path.endswith((".sources", ".repo"))):
        ledger.drop(SHARED, path)
    entry_paths = (*host_sources(ledger.machine), *ledger.machine.glob("/etc/yum.repos.d/*.repo"))
    entries = {path: ledger.current(path) for path in entry_paths}
    used = b"\n".join(file.data for file in entries.values() if file)
    for name in (name for name in ("nvidia", "container") if entries.get(SOURCES.format(name))):
        used += f"\n{CREDENTIALS.format(name)}\n{CA_SETTING.format(name)}\n".encode()
        if setting := ledger.current(CA_SETTING.format(name)):
            used += setting.data
    for path in paths:
        if path.encode() in used:
            ledger.record.entry(SHARED).files.pop(path, None)
        else:
            ledger.drop(SHARED, path)
