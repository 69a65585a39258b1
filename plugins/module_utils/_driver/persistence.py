"""nvidia-persistenced, which keeps the GPUs initialised between jobs."""

from __future__ import annotations

import re

from .._formats.install_record import DRIVER
from .._packages.installer import Installer
from .._plan.driver_choice import DriverChoice
from .._system.ledger import Ledger
from .._system.ledger_files import text_file
from . import reload, services
from .services import PERSISTENCE, SYSTEM

_OWN_UNIT = f"{SYSTEM}/{PERSISTENCE}"
_OVERRIDE = f"{_OWN_UNIT}.d/gpufleet.conf"
_UNIT_TEXT = """[Unit]
Description=NVIDIA Persistence Daemon

[Service]
Type=forking
ExecStart={program} --verbose

[Install]
WantedBy=multi-user.target
"""


def ensure_persistence(
    installer: Installer, choice: DriverChoice, wanted: bool, start: bool, boots_first: bool
) -> None:
    """Enabled everywhere, but started only with a loaded driver: without one it exits."""
    ledger = installer.ledger
    entry, daemon = ledger.record.entry(DRIVER), installer.machine.which("nvidia-persistenced")
    if not wanted or (choice.source != "runfile" and _OWN_UNIT in entry.files):
        _take_back(ledger)
    if not wanted:
        services.reload_systemd(ledger)
        return
    if choice.source == "runfile" and daemon and ledger.current(_OWN_UNIT) is None:  # a runfile brings no unit
        ledger.put(DRIVER, _OWN_UNIT, text_file(_UNIT_TEXT.format(program=daemon)))
    if ledger.dry and not choice.installed:
        ledger.changes.append(f"enable {PERSISTENCE}")
        return
    unit = services.unit_file(installer.machine, PERSISTENCE)
    if unit is None:
        ledger.warnings.append(f"{PERSISTENCE} is missing or masked, so the GPUs run without persistence mode.")
        return

    # Ubuntu's unit turns persistence mode off.
    if command := re.search(r"^ExecStart=(.*--no-persistence-mode.*)$", installer.machine.read(unit), re.MULTILINE):
        persistent = command.group(1).replace("--no-persistence-mode", "--persistence-mode")
        override = text_file(f"[Service]\nExecStart=\nExecStart={persistent}\n")
        if ledger.would_change(_OVERRIDE, override):
            entry.pending.systemd = True
            ledger.put(DRIVER, _OVERRIDE, override)
    services.enable(ledger, PERSISTENCE, unit)
    if boots_first:  # the boot reads the unit, and a desktop would never be idle for a reload
        entry.pending.systemd = False
    restarts = start and entry.pending.systemd and services.active_units(ledger, [PERSISTENCE])
    if restarts and not services.busy_with(installer.machine, services.NO_JOBS):
        reload.save_settings(installer)
    reconfigured = services.reload_systemd(ledger)
    if start and (reconfigured or not services.active_units(ledger, [PERSISTENCE])):
        services.start(ledger, PERSISTENCE)


def _take_back(ledger: Ledger) -> None:
    entry = ledger.record.entry(DRIVER)
    if _OWN_UNIT in entry.files or _OVERRIDE in entry.files:
        entry.pending.systemd = True
    for path in (services.wants_link(PERSISTENCE), _OVERRIDE, f"{_OWN_UNIT}.d", _OWN_UNIT):
        ledger.drop(DRIVER, path)
