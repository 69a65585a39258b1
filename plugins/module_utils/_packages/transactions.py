"""Installs a component's packages. Each change is recorded before it is made."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from .._catalog.nvidia_packages import is_nvidia_package
from .._catalog.packages import is_driver_package
from .._errors import Refusal
from .._formats.install_record import DRIVER, SHARED, Pending, Transaction, Wanted
from .._plan.transaction import Change, Request, Rules
from .._probe.model import Package
from .holds import add_holds, release_holds, with_hold_plugin
from .installer import Installer, Planned


def resumed(installer: Installer, component: str, wanted: Wanted, request: Request) -> Request:
    """The request, with the rest of an interrupted install where the package manager needs that."""
    record, entry = installer.ledger.record, installer.ledger.record.entry(component)
    if not (record.unfinished(component) and entry.wanted == wanted and installer.manager.resumes_by_name):
        return request
    whole = {package.name for package in installer.packages if package.configured}
    going = entry.pending.going
    rest = {name: request.pins.get(name) for name in entry.packages if name not in whole and name not in going}
    return replace(request, install={**rest, **request.install})


def install_packages(
    installer: Installer,
    component: str,
    request: Request,
    changes: list[Change],
    *,
    wanted: Wanted | None = None,
    roots: Iterable[str] = (),
    pending: Pending | None = None,
    before: Callable[[], None] | None = None,
) -> None:
    """Runs a checked transaction. With `wanted`, the component counts as unfinished until `finish_install`."""
    ledger = installer.ledger
    settled = len(ledger.settings)
    _download(installer, request, changes)
    entry = ledger.record.entry(component)
    arriving = {change.name for change in changes if change.old is None}
    if pending and pending.packages is Transaction.REPLACE:
        # What we move in place of another driver becomes ours too.
        arriving |= {change.name for change in changes if change.new and is_driver_package(change.name, change.new)}
    entry.packages = sorted({*entry.packages, *arriving})
    entry.roots = sorted(set(entry.packages) & {*roots, *entry.roots})
    gone = {change.name for change in changes if change.new is None}
    if wanted:
        entry.wanted = replace(wanted)
        gone |= set(entry.pending.going) - installer.names - arriving
        entry.pending.packages, entry.pending.going = Transaction.INSTALL, sorted(gone)
        entry.pending = entry.pending.updated(pending or Pending())
    try:
        if before:
            before()
        installer.planned.append(Planned(request, changes, ledger.settings[settled:]))
        if request.moves_held and any(change.old for change in changes):
            release_holds(installer, component)
        run_transaction(installer, request, changes)
        ledger.do(_note_dependencies, installer, request, changes)
        ledger.do(lambda: _repair_rpms(installer, component, has_index=True))
    finally:
        _forget_local_keys(installer)
    if wanted:
        entry.pending.going = []
    entry.packages = [name for name in entry.packages if name not in gone]


def _download(installer: Installer, request: Request, changes: list[Change]) -> None:
    """Adds the staged repositories to the host, and gets the packages. A failure here leaves nothing behind."""
    ledger = installer.ledger
    restore, keys = ledger.savepoint(), installer.manager.new_keys()
    try:
        shared = ledger.record.entry(SHARED)
        shared.rpm_keys = sorted({*shared.rpm_keys, *keys})
        for owner, files in ((SHARED, installer.staged.files), (DRIVER, installer.manager.driver_files(request))):
            ledger.put_all((owner, path, file) for path, file in files.items())
        if ledger.dry:
            installer.downloads.update(installer.manager.download_sizes(request, changes))
        else:
            ledger.save()
            installer.manager.download(request, changes)
            installer.manager.wait_for_locks()
        installer.manager.check_files(request, changes, installer.gone)
    except (Refusal, OSError):
        ledger.do(installer.manager.forget_keys, keys)
        ledger.do(restore)
        raise


def install_request(
    installer: Installer, component: str, request: Request, what: str, roots: Iterable[str] = ()
) -> None:
    """Simulates, checks and installs a request that must remove nothing, and leave the driver as it is."""
    changes = installer.simulate(request, Rules(f"Installing {what}"))
    install_packages(installer, component, request, changes, roots=roots)


def finish_install(installer: Installer, component: str) -> None:
    installer.ledger.do(_repair_rpms, installer, component)
    finish_interrupted_edits(installer)
    pending = installer.ledger.record.entry(component).pending
    if pending.packages and not installer.ledger.changes:
        installer.ledger.changes.append(f"finish the interrupted install of {component}")
    pending.end_transaction()
    installer.ledger.save()


def hold_packages(installer: Installer, component: str, names: set[str]) -> None:
    """Installs the package manager's plugin for holds first, where that is missing."""
    if not names:
        return
    installer.ledger.do(_repair_rpms, installer, component)  # or the old version could be the one that is locked
    if (request := with_hold_plugin(installer, Request())).install:
        installer.manager.index(None)
        install_request(installer, component, request, "the version lock plugin")
    add_holds(installer, component, names)


def run_transaction(installer: Installer, request: Request, changes: list[Change]) -> None:
    ledger, manager = installer.ledger, installer.manager
    arriving = sum(change.new is not None for change in changes)
    counts = (("install", arriving), ("remove", len(changes) - arriving))
    summary = " and ".join(f"{verb} {count} package{'s' * (count > 1)}" for verb, count in counts if count)
    if changes:
        ordered = sorted(changes, key=lambda change: change.name)
        before = "".join(f"{change.name} {change.old}\n" for change in ordered if change.old)
        after = "".join(f"{change.name} {change.new}\n" for change in ordered if change.new)
        ledger.show("packages", before, after)
    if changes or not all(package.configured for package in installer.packages):
        from .kept_edits import edits_kept

        touched = [change.name for change in changes if change.old or not change.new]
        with edits_kept(installer, touched, only_removes=not request.install):
            ledger.act(summary or "configure the half-installed packages", lambda: manager.execute(request, changes))
    if ledger.dry:
        changed = {change.name for change in changes}
        installer.gone = (installer.gone - changed) | {change.name for change in changes if change.new is None}
        # dnf names kernel headers with their version.
        kept = [row for row in installer.packages if changed.isdisjoint((row.name, f"{row.name}-{row.version}"))]
        installer.packages = [*kept, *(Package(change.name, change.new) for change in changes if change.new)]
    else:
        installer.read_again()


def finish_interrupted_edits(installer: Installer) -> None:
    if installer.interrupted:
        from .kept_edits import finish_edits

        finish_edits(installer)


def _note_dependencies(installer: Installer, request: Request, changes: list[Change]) -> None:
    """The package manager knows them as such, until someone asks for one by name."""
    notes = installer.ledger.record.entry(SHARED).wanted
    new = {row.name for row in changes if row.old is None and row.new and not is_nvidia_package(row.name, row.new)}
    new -= request.install.keys()
    automatic = installer.manager.mark_dependencies(new) if new else set()
    notes.dependencies = sorted({*notes.dependencies, *automatic} - request.install.keys())


def _repair_rpms(installer: Installer, component: str, has_index: bool = False) -> None:
    if component not in installer.interrupted or not installer.system.uses_rpm:
        return
    from .dnf.leftovers import erase_replaced, restore_files

    erase_replaced(installer, component)
    installer.read_again()
    if has_index:
        restore_files(installer, component)


def _forget_local_keys(installer: Installer) -> None:
    """rpm checks signatures only against imported keys. One that the host had before is not in the record."""
    if not installer.staged.local:
        return
    from .._formats.openpgp import split_keys
    from .dnf.manager import rpm_key_name

    shared = installer.ledger.record.entry(SHARED)
    keys = set(map(rpm_key_name, split_keys(installer.staged.local.key))).intersection(shared.rpm_keys)
    installer.ledger.do(installer.manager.forget_keys, keys)
    shared.rpm_keys = sorted(set(shared.rpm_keys) - keys)
