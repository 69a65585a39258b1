"""Brings DCGM and its exporter to present or absent."""

from __future__ import annotations

import errno
import socket
import time
from collections.abc import Collection
from functools import partial

from .._driver.services import active_units, has_systemd, start, starts_at_boot, unit_file, wants_link
from .._errors import Refusal
from .._options.parsing import AUTO
from .._packages.installer import Installer
from .._packages.removal import plan_removal, remove_packages
from .._probe import dcgm
from .._probe.dcgm import DROP_IN, EXPORTER, LISTEN, STEM
from .._system.ledger import Ledger
from .._system.ledger_files import File, link, text_file
from . import packages
from .address import EVERY, LOOPBACK, VARIABLE, Address, listening
from .packages import DCGM, DCGM_EXPORTER

UNITS = {DCGM: dcgm.UNITS[dcgm.CORE], DCGM_EXPORTER: dcgm.UNITS[EXPORTER]}
START_SECONDS = 60  # the exporter opens its port once it has read every GPU


def ensure_dcgm(installer: Installer, version: str, majors: Collection[int], may_start: bool) -> bool:
    """Returns whether it has installed packages."""
    if version == AUTO and STEM in installer.names:
        installer.ledger.warnings.append(f"DCGM 3 is installed, so it stays. To get DCGM 4, remove {STEM}.")
        return False
    is_new = packages.ensure_dcgm_packages(installer, version, majors)
    _serve(installer.ledger, DCGM, is_new, may_start)
    packages.settle(installer, DCGM, version)
    return is_new


def require_usable(installer: Installer, address: Address, may_start: bool) -> None:
    """What would keep the exporter from starting, before anything has changed."""
    ledger = installer.ledger
    if STEM in installer.names and EXPORTER not in installer.names:
        command = installer.system.package_manager.command
        raise Refusal("The exporter needs DCGM 4, and DCGM 3 is installed.", f"Run `{command} remove {STEM}` first.")
    if not may_start or not has_systemd(ledger.machine):
        return
    taken = listening(ledger.machine, address.port)
    is_taken = taken and (address.ip == EVERY or taken & {EVERY, address.ip})
    if is_taken and not active_units(ledger, [UNITS[DCGM_EXPORTER]]):
        fix = f"Stop it, or give another port in {VARIABLE}."
        raise Refusal(f"Another program listens on port {address.port}, which the exporter needs.", fix)
    if address.ip not in (LOOPBACK, EVERY):
        try:
            with socket.socket(socket.AF_INET6 if ":" in address.ip else socket.AF_INET) as probe:
                probe.bind((address.ip, 0))
        except OSError as error:
            if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                raise Refusal(f"{address.ip} is no address of this host.", f"Correct {VARIABLE}.") from None


def _drop_in(address: Address) -> File:
    """The package's command line stays as it is, and names no address."""
    waits = (
        ""
        if address.ip in (LOOPBACK, EVERY)
        else "[Unit]\nWants=network-online.target\nAfter=network-online.target\n\n"
    )
    return text_file(f"{waits}[Service]\nEnvironment={LISTEN}={address}\n")


def _ensure_exporter_packages(installer: Installer, version: str, address: Address) -> bool:
    """The address is in place before the package, whose unit would listen on every address."""
    ledger = installer.ledger

    def set_address() -> None:
        if ledger.would_change(DROP_IN, _drop_in(address)):
            packages.require_no_gpu_containers(installer)
            ledger.record.entry(DCGM_EXPORTER).pending.systemd = True
        ledger.put(DCGM_EXPORTER, DROP_IN, _drop_in(address))

    if is_new := packages.lacks(installer, DCGM_EXPORTER, [EXPORTER], version):
        packages.install(installer, DCGM_EXPORTER, packages.find_exporter(installer.manager, version), set_address)
    else:
        set_address()
    return is_new


def ensure_exporter(installer: Installer, version: str, address: Address, may_start: bool, has_new_dcgm: bool) -> None:
    """It runs DCGM's library in its own process, so a new DCGM restarts it too."""
    ledger = installer.ledger
    is_new = _ensure_exporter_packages(installer, version, address) or has_new_dcgm
    pending, runs = ledger.record.entry(DCGM_EXPORTER).pending, may_start and has_systemd(ledger.machine)
    if pending.systemd and has_systemd(ledger.machine):
        ledger.act("reload systemd", partial(ledger.shell.require, "systemctl", "daemon-reload"))
    is_stale = is_new or pending.systemd or (runs and not _listens_as_asked(ledger, address))
    pending.systemd = False
    is_started = _serve(ledger, DCGM_EXPORTER, is_stale, may_start)
    packages.settle(installer, DCGM_EXPORTER, version)
    if is_started:
        ledger.do(_require_listening, ledger, address)


def _serve(ledger: Ledger, component: str, is_stale: bool, may_start: bool) -> bool:
    """Returns whether it has started the unit. One that the site has masked stays off."""
    unit, machine = UNITS[component], ledger.machine
    if machine.is_link(f"/etc/systemd/system/{unit}") and not unit_file(machine, unit):
        ledger.warnings.append(f"{unit} is masked, so it does not run.")
        return False
    if not starts_at_boot(machine, unit):
        ledger.put(component, wants_link(unit), link(f"/lib/systemd/system/{unit}"))
    if not may_start or not has_systemd(machine) or (not is_stale and active_units(ledger, [unit])):
        return False
    start(ledger, unit)
    return True


def _listens_as_asked(ledger: Ledger, address: Address) -> bool:
    return address.ip in listening(ledger.machine, address.port)


def _require_listening(ledger: Ledger, address: Address) -> None:
    """An -a in a drop-in of the site's wins over ours. The exporter is then stopped, so that it is not left open."""
    unit, deadline = UNITS[DCGM_EXPORTER], time.monotonic() + START_SECONDS
    while not _listens_as_asked(ledger, address):
        is_open = EVERY in listening(ledger.machine, address.port)
        if is_open or time.monotonic() > deadline or not active_units(ledger, [unit]):
            ledger.shell.run("systemctl", "stop", unit)
            raise Refusal(
                f"{unit} does not listen on {address}{', but on every address' * is_open}, so it is stopped.",
                f"Look for another address in `systemctl cat {unit}`, and give the same in {VARIABLE}. If there is"
                f" none, read `journalctl -u {unit}` and /var/log/dcgm-exporter.log.",
            )
        time.sleep(0.2)


def remove(installer: Installer, component: str) -> None:
    """NVIDIA's packages leave their unit running."""
    ledger, unit = installer.ledger, UNITS[component]
    if component not in ledger.record.in_use:
        return
    entry, removal = ledger.record.entry(component), plan_removal(installer, component)
    if entry.roots:
        packages.require_no_gpu_containers(installer)
    if (entry.roots or wants_link(unit) in entry.files) and active_units(ledger, [unit]):
        ledger.act(f"stop {unit}", partial(ledger.shell.require, "systemctl", "stop", unit))
    entry.pending.systemd = False
    remove_packages(installer, component, *removal)
