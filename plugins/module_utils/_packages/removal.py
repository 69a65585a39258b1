"""Removes the packages that we installed for a component, unless something else needs them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from .._catalog.kernel_names import EXTRA_MODULES, HEADERS_PREFIXES
from .._errors import Refusal
from .._formats.install_record import DRIVER, SHARED, Transaction, Wanted
from .._plan.transaction import Change, Request, Rules, unneeded
from .._text import some
from .holds import release_holds
from .installer import Installer
from .transactions import finish_interrupted_edits, run_transaction

_HOST = "(the host)"  # stands among the packages, for what the host itself needs


def plan_removal(installer: Installer, component: str) -> tuple[Request, list[Change]]:
    """Plans to remove what we installed for it and for earlier components, unless something else needs it."""
    record = installer.ledger.record
    entry = record.entry(component)
    installer.manager.wait_for_locks()
    installed, gone = installer.manager.requirements(), installer.gone
    requirements = {name: [row - gone for row in needs] for name, needs in installed.items() if name not in gone}
    requirements[_HOST] = [{name} for name in _needed_unasked(installer, component, requirements)]
    going = unneeded({*entry.packages, *record.entry(SHARED).packages} - _asked_for_since(installer), requirements)
    if stuck := sorted(set(entry.roots).intersection(requirements) - going):
        ours, staying = {*record.packages, _HOST}, set(entry.packages) - going
        users = sorted(
            name
            for name, needs in requirements.items()
            if name not in ours and any(providers and providers <= staying for providers in needs)
        )
        command = installer.system.package_manager.command
        raise Refusal(
            f"Removing {stuck[0]} would remove what gpufleet.nvidia did not install: {some(users)}.",
            f"If you do not need that, run `{command} remove {' '.join(users)}`, then run again.",
        )
    request = Request(remove=tuple(sorted(going)), moves_held=True)
    # What a dry run has only planned to remove is still there, and may need these.
    together = replace(request, remove=tuple(sorted(going | (gone & installed.keys()))))
    rules = Rules(f"Removing {component}", removable=frozenset(going))
    return request, installer.simulate(together, rules) if going else []


def remove_packages(installer: Installer, component: str, request: Request, changes: list[Change]) -> None:
    ledger, record = installer.ledger, installer.ledger.record
    entry, shared = record.entry(component), record.entry(SHARED)
    if entry.roots:
        entry.pending.packages = Transaction.REMOVE
    release_holds(installer, component)
    if changes:
        run_transaction(installer, request, changes)
    finish_interrupted_edits(installer)
    ledger.drop_all(component)
    shared.packages = sorted({*shared.packages, *entry.packages} - set(request.remove))
    entry.packages, entry.roots, entry.wanted = [], [], Wanted()
    entry.pending.end_transaction()
    ledger.save()


def _asked_for_since(installer: Installer) -> set[str]:
    """What we installed as a dependency, and someone has installed by name since."""
    noted = installer.ledger.record.entry(SHARED).wanted.dependencies
    return installer.manager.asked_for(noted) if noted else set()


def _needed_unasked(installer: Installer, component: str, installed: Iterable[str]) -> list[str]:
    """What the host relies on although no package says so."""
    record, plugin = installer.ledger.record, installer.manager.hold_plugin
    has_holds = plugin and installer.manager.held() - installer.released - set(record.entry(component).holds)
    needed = [plugin] if plugin and has_holds else []
    needed += filter(EXTRA_MODULES.fullmatch, installed)  # other drivers may have come to load them
    if any(name.startswith("cuda-") and name != component for name in record.in_use):  # its nvcc may use any
        needed += [name for name in installed if name.startswith(("g++", "gcc-c++"))]
    if any(component != DRIVER or "/nvidia" not in path for path in installer.machine.glob("/var/lib/dkms/*/")):
        needed += [name for name in installed if name.startswith(("dkms", *HEADERS_PREFIXES))]
    return needed
