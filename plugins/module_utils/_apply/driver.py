"""Brings the driver to present or absent."""

from __future__ import annotations

from dataclasses import dataclass

from .._catalog.packages import is_dkms_package
from .._errors import Refusal
from .._plan.driver_choice import DriverChoice
from .._plan.record import DRIVER
from .._probe.driver import IN_TREE_DRIVERS, read_loaded
from .._probe.kernels import installed_kernels, module_path, next_boot_kernel
from .._probe.machine import Machine
from .._probe.pci import read_pci
from . import kernel_module
from .driver_packages import driver_packages, install_driver_packages, install_headers
from .installer import Installer
from .persistence import ensure_persistence, reload_systemd, stop_persistence


@dataclass(frozen=True)
class Reboot:
    reason: str
    safe: bool = True  # False: it would end a job, or come up with no driver


def ensure_driver(installer: Installer, choice: DriverChoice, target: str | None, allow_replace: bool) -> Reboot | None:
    """Returns the reboot that is left to do, if any."""
    ledger, running = installer.ledger, str(installer.host.system.kernel)
    kernel = target or running
    if kernel != running and kernel not in installed_kernels(Machine()):
        raise Refusal(
            f"nvidia_driver_kernel names {kernel}, which is not installed.",
            f"Install that kernel first, or name one of: {', '.join(installed_kernels(Machine())) or running}.",
        )
    if not choice.installed:
        install_driver_packages(installer, choice, kernel, allow_replace)
    members = driver_packages(installer)
    by_dkms = any(is_dkms_package(package.name, package.version) for package in members)
    prebuilt = choice.installed and any(name.startswith("linux-modules-nvidia-") for name in installer.names)
    if choice.source == "runfile" or prebuilt or not by_dkms:
        # Prebuilt modules move with the kernel: a hold would leave the next kernel without one.
        if installer.host.driver.state == "ready" or not module_path(Machine(), running):
            return None
        return _activate(installer, choice, allow_replace=False)

    entry = ledger.record.entry(DRIVER)
    ours = bool(entry.roots) or not choice.installed
    installer.hold(DRIVER, {package.name for package in members})
    idle = installer.host.driver.loaded_version is None
    if not choice.installed or idle or target:
        if choice.installed and not kernel_module.has_module(kernel, choice.version):
            install_headers(installer, kernel)
        kernel_module.build_module(installer, kernel, choice.version)
    installer.finish(DRIVER)
    # A driver that someone else set up, and that runs, gets no settings from us.
    if ours or idle:
        kernel_module.block_nouveau(installer, kernel)
        kernel_module.rebuild_initramfs(installer)
    live = kernel == running and bool(installer.host.gpus)
    reboot = _activate(installer, choice, allow_replace) if live else None
    if live and reboot is None and (gap := _next_boot_gap(installer, choice)):
        ledger.warnings.append(gap)
    if ours:
        ensure_persistence(installer, start=live and reboot is None, just_installed=not choice.installed)
    return reboot


def _activate(installer: Installer, choice: DriverChoice, allow_replace: bool) -> Reboot | None:
    ledger, shell, machine = installer.ledger, installer.shell, Machine()
    pending = ledger.record.entry(DRIVER).pending
    loaded = read_loaded(machine)
    if loaded and (loaded.version, loaded.flavour) == (choice.version, choice.kernel_modules or loaded.flavour):
        pending.pop("reload", None)
        return None
    if loaded:
        stale = _reboot(installer, choice, f"Module {loaded.version} is loaded and {choice.version} is installed")
        if not (allow_replace or "reload" in pending) or kernel_module.busy_with():
            return stale
        stop_persistence(installer)
        if not ledger.dry and not kernel_module.unload(shell):
            return stale
        ledger.changes.append(f"unload module {loaded.version}")

    for name in sorted(
        {str(gpu.kernel_driver) for gpu in read_pci(machine)[0] if gpu.kernel_driver in IN_TREE_DRIVERS}
    ):
        module = "nouveau" if name == "nouveau" else "nova_core"
        in_use = machine.read(f"/sys/module/{module}/refcnt") not in ("", "0")
        if in_use or (not ledger.dry and shell.run("modprobe", "-r", module).status):
            return _reboot(installer, choice, f"{module} is in use and holds the GPUs")
        ledger.changes.append(f"unload {module}")
    ledger.act("load the kernel module", lambda: kernel_module.load(shell))
    pending.pop("reload", None)
    return None


def _next_boot_gap(installer: Installer, choice: DriverChoice) -> str | None:
    kernel = next_boot_kernel(Machine())
    # A dry run has built nothing, and cannot tell which kernels the packages will build for.
    foretold = installer.ledger.dry and (not choice.installed or kernel == installer.host.system.kernel)
    if kernel is None or foretold or kernel_module.has_module(kernel, choice.version):
        return None
    return (
        f"The next boot's kernel {kernel} has no module of driver {choice.version}."
        f" Run again with nvidia_driver_kernel: {kernel} before you reboot."
    )


def _reboot(installer: Installer, choice: DriverChoice, cause: str) -> Reboot:
    if gap := _next_boot_gap(installer, choice):
        return Reboot(f"{cause}, so a reboot is needed. {gap}", safe=False)
    if jobs := kernel_module.busy_with(kernel_module.DAEMONS):
        return Reboot(f"{cause}. The GPUs are in use by {jobs}: drain this host, then reboot it.", safe=False)
    return Reboot(f"{cause}. Reboot this host, or set gpufleet_allow_reboot: true.")


def remove_driver(installer: Installer) -> Reboot | None:
    ledger, machine = installer.ledger, Machine()
    entry = ledger.record.entry(DRIVER)
    if not entry.roots and installer.host.driver.state != "absent":
        ledger.warnings.append("The driver was not installed by gpufleet.nvidia, so it stays.")
    if DRIVER not in ledger.record.in_use:
        return None
    request, changes = installer.plan_removal(DRIVER)
    reboot = None
    if entry.roots and read_loaded(machine):
        kernel_module.require_idle_gpus("removed")
        stop_persistence(installer)
        if ledger.dry or kernel_module.unload(installer.shell):
            ledger.changes.append("unload the kernel module")
        else:
            reboot = Reboot("The removed driver's module is still loaded. Reboot this host to be rid of it.")
    if kernel_module.BLACKLIST in entry.files:
        entry.pending["initramfs"] = str(installer.host.system.kernel)
    if any(path.startswith("/etc/systemd/") for path in entry.files):
        entry.pending["systemd"] = "reload"
    entry.pending.pop("reload", None)
    installer.remove(DRIVER, request, changes)
    kernel_module.rebuild_initramfs(installer)
    reload_systemd(installer)
    return reboot
