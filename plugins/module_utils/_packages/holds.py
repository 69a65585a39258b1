"""Keeps packages at their versions, and records which holds are ours."""

from __future__ import annotations

from dataclasses import replace

from .._plan.transaction import Request
from .installer import Installer


def with_hold_plugin(installer: Installer, request: Request) -> Request:
    plugin = installer.manager.hold_plugin
    if not plugin or plugin in installer.names:
        return request
    return replace(request, install={**request.install, plugin: None})


def add_holds(installer: Installer, component: str, names: set[str]) -> None:
    entry, held = installer.ledger.record.entry(component), installer.manager.held()
    held -= installer.released
    missing = {package.name: package.version for package in installer.packages if package.name in names - held}
    if missing:
        entry.holds = sorted({*entry.holds, *missing})
        installer.ledger.show("held packages", "", "".join(f"{name}\n" for name in sorted(missing)))
        installer.ledger.act(f"hold {len(missing)} packages", lambda: installer.manager.hold(missing))


def release_holds(installer: Installer, component: str) -> None:
    entry = installer.ledger.record.entry(component)
    ours = sorted(installer.manager.held().intersection(entry.holds))
    if ours:
        installer.ledger.show("held packages", "".join(f"{name}\n" for name in ours), "")
        installer.ledger.act(f"release {len(ours)} holds", lambda: installer.manager.release(ours))
        installer.released.update(ours)
    entry.holds = []
