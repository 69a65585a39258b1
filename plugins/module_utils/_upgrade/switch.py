"""Applies a snapshot to a drained node, and brings its GPUs up. Every part may be run again."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, cast

from .._containers.cdi import regenerate
from .._cuda.toolkit.environment import remove_environment
from .._driver import gpu_settings, kernel_module, reload
from .._driver.activation import boot_gap
from .._driver.device_nodes import create_device_nodes
from .._driver.kernel_needs import target_kernels
from .._driver.services import module_lost, stop_gpu_services
from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._packages.installer import Installer
from .._packages.manager import Manager
from .._plan.driver_choice import DriverChoice
from .._plan.transaction import Available
from .._probe.cdi import gpu_specs, is_stale
from .._probe.gpu.saved_settings import Saved, SavedGpu
from .._probe.gpu.smi_text import bus_id
from .._probe.kernel.driver import read_loaded
from .._probe.kernel.kernel_image import boot_fault
from .._probe.kernel.kernels import RELOAD_OWED, installed_kernels, next_boot_kernel
from .._probe.machine import Machine
from .._probe.recorded import KERNEL_PIN
from .._session.session import Session
from .._stack.components import COMPONENTS
from .._system.ledger import Ledger
from .holders import OWN_MODULES
from .journal import Journal, NodeJournal, Phase, Snapshot
from .policy import LOST_SETTINGS
from .snapshots import capture, put_on


class _Offline:
    """A package manager to which no repository has anything."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager

    def __getattr__(self, name: str) -> Any:
        if name in ("simulate", "download", "fetch", "builds", "with_dkms"):
            raise Refusal("The node needs a package that was not planned, and is drained.", "Run again.")
        return getattr(self._manager, name)

    def index(self, source: str | None) -> list[Available]:
        return []

    def versions(self, names: Iterable[str]) -> list[Available]:
        return []


def offline_installer(session: Session) -> Installer:
    """For the node as it is now."""
    session.read_again()
    session.installer.manager = cast(Manager, _Offline(session.installer.manager))
    session.installer.may_repair = False
    return session.installer


def runs(machine: Machine, snapshot: Snapshot) -> bool:
    loaded = read_loaded(machine)
    version, flavour = snapshot.driver
    return loaded is not None and loaded.version == version and flavour in (None, loaded.flavour)


def settings_of(ledger: Ledger, journal: NodeJournal) -> list[SavedGpu]:
    """Read once, on the drained node. The journal has them from then on."""
    baseline = journal.baseline
    if baseline.settings is None:
        gpu_settings.take_in_later_changes(ledger)
        gpus = {row.bus_id: row for row in gpu_settings.to_keep(ledger, gpu_settings.read(ledger.machine))}
        for place, layout in baseline.mig.items():
            name = bus_id(place) or place
            gpus[name] = replace(gpus.get(name, SavedGpu("", name)), layout=layout, mig_uuids=[])
        baseline.settings = list(gpus.values())
        journal.save()
    return baseline.settings


def stop_services(installer: Installer, journal: NodeJournal) -> None:
    # In their own file too, so that the facts and provision know of them whatever becomes of the upgrade.
    gpu_settings.store(installer.ledger, Saved(settings_of(installer.ledger, journal)))
    journal.baseline.units = list(dict.fromkeys([*journal.baseline.units, *stop_gpu_services(installer.ledger)]))
    journal.save()


def unload(installer: Installer, journal: Journal) -> bool:
    return reload.unload(installer, partial(stop_services, journal=journal))


def install(session: Session, journal: Journal) -> None:
    """Packages, settings and the kernel module on disk."""
    snapshot, installer = journal.goal, offline_installer(session)
    version, running = str(snapshot.driver[0]), str(session.host.system.kernel)
    installer.follows_a_failure |= journal.undoing
    journal.reached = None
    journal.save()
    for name, entry in snapshot.entries.items():
        goes = not entry["roots"] and session.ledger.record.entry(name).roots
        if name.startswith("cuda-") and goes:  # it has files that no package owns
            remove_environment(session.context, session.machine.path(f"/usr/local/{name}"))
    # The earlier driver's scripts would fail on a later kernel. Its modules are built below.
    spares_kernel = (journal.kernel or session.machine.exists(KERNEL_PIN)) and journal.goes_back and journal.reloads
    try:
        with kernel_module.without_autoinstall(session.machine) if spares_kernel else nullcontext():
            changed = put_on(installer, snapshot, journal.stash)
    except Refusal as failure:
        if journal.reloads:
            kernel_module.explain_failed_build(session.machine, failure, target_kernels(installer, None), version)
        raise
    session.ledger.changes.append("go back to the earlier packages" if journal.undoing else "switch the packages")
    if not journal.reloads:
        return
    installer = offline_installer(session)
    wanted = {*snapshot.kernels, next_boot_kernel(session.machine) or running}
    others = sorted(wanted.intersection(installed_kernels(session.machine)) - {running})
    # An earlier snapshot had no module for a kernel that came since, and need not have one now.
    for kernel in () if snapshot.choices else (running, *others):
        try:
            kernel_module.build_module(installer, kernel, version)
        except Refusal as failure:
            if kernel == running:
                raise
            session.ledger.warnings.append(str(failure))
    if journal.kernel and not journal.goes_back and journal.moves_packages:
        kernel_module.equip_kernel(installer, str(journal.goal_kernel), version)
    if any(path.startswith("/etc/modprobe.d/") for path in changed):
        session.ledger.record.entry(DRIVER).pending.initramfs = running
    if any(path.startswith("/etc/systemd/") for path in changed):
        installer.shell.run("systemctl", "daemon-reload")


def activate(session: Session, journal: Journal) -> bool:
    """Returns whether the snapshot's driver runs. If not, only a reboot can load it."""
    snapshot, installer = journal.goal, offline_installer(session)
    # A package's script, or a monitor's nvidia-smi, may have loaded the other module meanwhile.
    if journal.reloads and read_loaded(session.machine) and not runs(session.machine, snapshot):
        unload(installer, journal)
        installer = offline_installer(session)
    installer.coming_kernel = journal.goal_kernel
    if snapshot.choices:
        for component in COMPONENTS:
            component.finish_upgrade(session, snapshot.choices)
    if journal.reloads and not (snapshot.choices or {}).get("driver") and not read_loaded(session.machine):
        kernel_module.load(installer.ledger)
        session.ledger.drop(DRIVER, RELOAD_OWED)
    if journal.reloads:  # an image from before may hold the other module, and load that at the next boot
        for kernel in target_kernels(installer, None):
            kernel_module.outdate_initramfs(installer.ledger, kernel)
        kernel_module.rebuild_initramfs(installer.ledger)
    session.ledger.save()
    journal.reached = capture(offline_installer(session), journal.after, journal.before.files, of_packages=False)
    return not journal.reloads or runs(session.machine, snapshot)


def booted_another(machine: Machine, journal: Journal) -> bool:
    """Whether the reboot loaded another driver than planned. A reload would correct that for this boot only."""
    return journal.phase == Phase.REBOOTING and read_loaded(machine) is not None and not runs(machine, journal.goal)


def require_bootable(installer: Installer, version: str | None, kernel: str | None = None) -> None:
    """Without a driver's `version`, only the kernel itself is checked. It is the next boot's unless named."""
    kernel = kernel or next_boot_kernel(installer.machine)
    if kernel and not version and (fault := boot_fault(installer.machine, kernel, installer.packages)):
        raise Refusal(fault.cause, fault.fix)
    if kernel and version and (gap := boot_gap(installer, DriverChoice(version, None, None), kernel)):
        raise Refusal(
            f"A reboot would leave the node with no driver. {gap}",
            "Do not reboot. Make the driver load in that kernel, then run again.",
        )


def bring_up(installer: Installer, journal: NodeJournal, accepted: Collection[str]) -> None:
    """What ran on the GPUs before, and what was set on them."""
    baseline, gpus = journal.baseline, settings_of(installer.ledger, journal)
    for name in baseline.modules:
        # Of NVIDIA's own, the comparison with before tells of one that matters.
        if installer.shell.run("modprobe", name).status and name not in OWN_MODULES:
            installer.ledger.warnings.append(module_lost(name))
    gpu_settings.store(installer.ledger, Saved(gpus))
    try:
        reload.bring_back(installer, gpus, baseline.units, partial(_refresh_devices, installer.ledger, journal))
    except gpu_settings.NotRestored as loss:
        if LOST_SETTINGS not in accepted:
            fix = f"Remove the cause and run again. To do without them, add {LOST_SETTINGS} to gpufleet_upgrade_accept."
            raise Refusal(loss.cause, fix) from loss
        installer.ledger.warnings.append(loss.cause)
        gpu_settings.forget(installer.ledger)


def _refresh_devices(ledger: Ledger, journal: NodeJournal) -> None:
    """Always where there is MIG: a CDI specification lists the instances, and was made before they came back."""
    machine = ledger.machine
    if not read_loaded(machine):
        return
    create_device_nodes(ledger)
    has_mig = any(row.layout is not None for row in journal.baseline.settings or ())
    for spec in gpu_specs(machine) if ledger.machine.which("nvidia-ctk") else ():
        try:
            if has_mig or is_stale(machine, spec):
                regenerate(ledger, spec)
        except Refusal as failure:
            if journal.is_on_trial:
                raise
            ledger.warnings.append(str(failure))
