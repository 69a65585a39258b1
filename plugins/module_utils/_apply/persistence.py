"""nvidia-persistenced, which keeps the GPUs initialised between jobs."""

from __future__ import annotations

import os
import re

from .._plan.record import DRIVER
from .._probe.machine import Machine
from .installer import Installer
from .ledger import link, text_file

_UNIT = "nvidia-persistenced.service"
_SYSTEM = "/etc/systemd/system"


def _has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")  # false in a chroot or an image build


def _active(installer: Installer) -> bool:
    return _has_systemd() and installer.shell.run("systemctl", "is-active", "--quiet", _UNIT).status == 0


def ensure_persistence(installer: Installer, start: bool, just_installed: bool) -> None:
    """Enabled everywhere, but started only with a loaded driver: without one it exits."""
    ledger, shell, machine = installer.ledger, installer.shell, Machine()
    units = [f"{directory}/{_UNIT}" for directory in (_SYSTEM, "/usr/lib/systemd/system", "/lib/systemd/system")]
    unit = next(filter(machine.exists, units), None)
    if ledger.dry and just_installed:
        ledger.changes.append(f"enable {_UNIT}")
        return
    if unit is None or machine.resolve(unit) == os.devnull:
        ledger.warnings.append(f"{_UNIT} is missing or masked, so the GPUs run without persistence mode.")
        return

    # Ubuntu's unit turns persistence mode off, and has no [Install] section for `systemctl enable` to use.
    pending = ledger.record.entry(DRIVER).pending
    files = {}
    command = re.search(r"^ExecStart=(.*--no-persistence-mode.*)$", machine.read(unit), re.MULTILINE)
    if command:
        persistent = command.group(1).replace("--no-persistence-mode", "--persistence-mode")
        files[f"{_SYSTEM}/{_UNIT}.d/gpufleet.conf"] = text_file(f"[Service]\nExecStart=\nExecStart={persistent}\n")
    if not machine.exists(f"{_SYSTEM}/multi-user.target.wants/{_UNIT}"):
        files[f"{_SYSTEM}/multi-user.target.wants/{_UNIT}"] = link(unit)
    for path, file in files.items():
        if ledger.would_change(path, file):
            pending["systemd"] = "reload"
            ledger.put(DRIVER, path, file)
    reconfigured = reload_systemd(installer)

    def restart() -> None:
        shell.run("systemctl", "reset-failed", _UNIT)  # the package may have tried it before the module was there
        shell.require("systemctl", "restart", _UNIT)

    if start and _has_systemd() and (reconfigured or not _active(installer)):
        ledger.act(f"start {_UNIT}", restart)


def reload_systemd(installer: Installer) -> bool:
    """Only after a unit changed: a reload can take the GPUs from running containers."""
    pending = installer.ledger.record.entry(DRIVER).pending
    if "systemd" not in pending:
        return False
    if _has_systemd():
        installer.ledger.act("reload systemd", lambda: installer.shell.require("systemctl", "daemon-reload"))
    del pending["systemd"]
    installer.ledger.save()
    return True


def stop_persistence(installer: Installer) -> None:
    if _active(installer):
        installer.ledger.act(f"stop {_UNIT}", lambda: installer.shell.require("systemctl", "stop", _UNIT))
