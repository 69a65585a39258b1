"""Installs the driver and brings it up."""

from __future__ import annotations

from .._catalog.packages import is_dkms_package, is_prebuilt_module
from .._containers.cdi import refresh_cdi
from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._options.tables.driver import DriverSettings
from .._packages.installer import Installer
from .._packages.transactions import finish_install, hold_packages
from .._plan.driver_choice import DriverChoice
from .._plan.driver_requests import kernel_meta_packages
from .._plan.record import is_our_driver
from .._probe.kernel.kernels import module_path, next_boot_kernel
from . import gpu_settings, kernel_module, kernel_needs, module_settings, reload, services
from .activation import Reboot, activate, boot_gap, reboot_for
from .device_nodes import ensure_device_nodes
from .fabric import ensure_fabric_service, install_fabric
from .kernel_module import without_module
from .module_signing import signing_files
from .needrestart import exempt_daemons
from .packages import driver_packages, install_driver_packages, restore_driver_packages
from .persistence import ensure_persistence
from .repair import repair_driver_packages


def ensure_driver(
    installer: Installer, choice: DriverChoice, settings: DriverSettings, runfile: str = ""
) -> Reboot | None:
    """Returns the reboot that is left to do, if any. A driver that someone else set up gets only what it lacks."""
    if reload.in_upgrade(installer):
        return _ensure_driver(installer, choice, settings, runfile)
    gpu_settings.take_in_later_changes(installer.ledger)
    try:
        return _ensure_driver(installer, choice, settings, runfile)
    finally:
        services.resume_cdi_watch(installer.ledger)


def _ensure_driver(installer: Installer, choice: DriverChoice, settings: DriverSettings, runfile: str) -> Reboot | None:
    ledger, host = installer.ledger, installer.host
    kernels = kernel_needs.target_kernels(installer, settings.kernel)
    live = kernels[0] == host.system.kernel and bool(host.gpus)
    idle = host.driver.loaded_version is None
    if choice.source is None and not module_path(installer.machine, kernels[0]):
        return None  # loaded from a container, or by hand
    ours = not choice.installed or is_our_driver(ledger.record, host.driver)
    unserved = _install(installer, choice, settings, runfile)
    if choice.source not in (None, "runfile"):
        repair_driver_packages(installer, str(choice.source), kernels[:1])
    _hold(installer, choice, ours)

    failure = None
    for kernel in (kernel for kernel in kernels if kernel not in unserved and _is_by_dkms(installer, choice)):
        try:
            kernel_module.build_module(installer, kernel, choice.version)
        except Refusal as refusal:
            if kernel == kernels[0]:
                raise
            failure = refusal  # the running kernel still gets its driver
    finish_install(installer, DRIVER)
    if ours or idle:
        kernel_module.block_nouveau(ledger, kernels[0])
    if not idle and host.driver.loaded_version != choice.version:
        kernel_module.outdate_initramfs(ledger, kernels[-1])
    kernel_module.rebuild_initramfs(ledger)

    may_unload = settings.allow_replace and _is_by_dkms(installer, choice)
    cause = activate(installer, choice, may_unload, settings.waits_for_boot) if live else None
    _serve(installer, choice, settings, ours, loaded=live and cause is None)
    if failure:
        raise failure
    if live and cause is None and module_settings.reload_is_owed(ledger):
        cause = "The loaded module has other parameters than it is given now"
    gap = _next_boot_gap(installer, choice, kernels, unserved) if live or not settings.kernel else None
    if cause:
        return reboot_for(installer, choice, settings, cause, gap)
    if live and not reload.in_upgrade(installer):
        gpu_settings.forget(ledger)  # saved for a reboot that is no longer needed
    ledger.warnings += [gap] if gap else []
    return None


def _is_by_dkms(installer: Installer, choice: DriverChoice) -> bool:
    if choice.prebuilt or not choice.installed:
        return not choice.prebuilt
    if choice.source == "runfile":
        return installer.machine.exists(f"/usr/src/nvidia-{choice.version}/dkms.conf") and "dkms" in installer.names
    return any(is_dkms_package(package.name, package.version) for package in installer.packages)


def _install(installer: Installer, choice: DriverChoice, settings: DriverSettings, runfile: str) -> list[str]:
    """All packages, and the files that a build or a load must find. Returns the kernels that get no module."""
    ledger, kernels = installer.ledger, kernel_needs.target_kernels(installer, settings.kernel)
    signing = signing_files(installer, settings)
    if settings.waits_for_boot and not choice.installed and reload.needs_unload(installer, choice):
        raise Refusal(
            "nvidia_driver_activate is next_boot, and a runfile's driver cannot be replaced while it is loaded.",
            "Stop the desktop with `systemctl isolate multi-user.target`, and run with nvidia_driver_activate: now.",
        )
    if choice.installed:
        restore_driver_packages(installer, choice)
    by_dkms = _is_by_dkms(installer, choice)

    def configure() -> None:
        for path, file in signing.items() if by_dkms else ():
            ledger.put(DRIVER, path, file)
        module_settings.put_parameters(installer, choice, settings.module_parameters, kernels[0])
        if by_dkms and (not choice.installed or without_module(installer.machine, kernels, choice.version)):
            kernel_needs.choose_compiler(installer, choice, kernels)

    if not choice.installed and choice.source == "runfile":
        from .runfile import install_runfile

        unserved = install_runfile(installer, choice, settings, configure, runfile)
    elif not choice.installed:
        unserved = install_driver_packages(installer, choice, settings, configure)
    else:
        if choice.source:
            install_fabric(installer, choice)
        configure()
        vital = installer.host.driver.loaded_version is None or settings.kernel is not None
        if by_dkms or (choice.prebuilt and installer.system.has_signed_modules):
            unserved = kernel_needs.install_kernel_needs(installer, choice, kernels, vital)
        else:
            unserved = without_module(installer.machine, kernels, choice.version)
            if vital and kernels[0] in unserved:
                raise kernel_needs.not_rebuilt(choice, kernels[0])
    if by_dkms and not choice.installed:
        kernel_needs.note_missing_metas(installer)
    return unserved


def _hold(installer: Installer, choice: DriverChoice, ours: bool) -> None:
    names, warnings = {package.name for package in driver_packages(installer)}, installer.ledger.warnings
    if choice.prebuilt and ours:
        # A newer kernel's modules are of a newer driver, so either both move or neither.
        metas = kernel_meta_packages(installer.packages)
        hold_packages(installer, DRIVER, {*names, *metas})
        if metas and not installer.coming_kernel:
            warnings.append(
                f"Kernel updates are held back ({', '.join(metas)}), as a new kernel would boot with no module."
                " To move to one with its module, run the playbook upgrade with gpufleet_upgrade_kernel."
            )
    elif choice.source == "runfile" or _is_by_dkms(installer, choice):
        hold_packages(installer, DRIVER, {name for name in names if not is_prebuilt_module(name)})
        kernel_needs.hold_kernel_without_headers(installer)
    elif choice.prebuilt and installer.system.has_precompiled_streams:
        warnings.append(
            "The modules are precompiled, so dnf holds back kernel updates that have none yet, security fixes too."
            " To move to DKMS, set nvidia_driver_prebuilt: false with nvidia_driver_allow_replace: true."
        )


def _serve(installer: Installer, choice: DriverChoice, settings: DriverSettings, ours: bool, loaded: bool) -> None:
    """What runs on top of the module, in the order in which it must start."""
    module_settings.ensure_fabric_modules(installer.ledger, choice, loaded)
    if ours:
        boots_first = settings.waits_for_boot and not loaded
        ensure_persistence(installer, choice, settings.persistence, start=loaded, boots_first=boots_first)
    exempt_daemons(installer, choice, ours)
    ensure_fabric_service(installer, choice, start=loaded)
    if ours or settings.device_nodes is not None:
        ensure_device_nodes(installer.ledger, settings.device_nodes is not False, loaded)
    if loaded:
        reload.resume_gpus(installer)
        module_settings.warn_of_overruled(installer.ledger, settings.module_parameters)
    refresh_cdi(installer)
    module_settings.ensure_peermem(installer.ledger, settings.peermem, loaded)


def _next_boot_gap(installer: Installer, choice: DriverChoice, kernels: list[str], unserved: list[str]) -> str | None:
    ledger, kernel = installer.ledger, next_boot_kernel(installer.machine)
    if kernel is None or installer.coming_kernel:  # an upgrade checks that one itself
        return None
    if ledger.dry and kernel not in unserved and kernel in without_module(installer.machine, kernels, choice.version):
        return None  # a dry run has built nothing
    gap = boot_gap(installer, choice, kernel)
    if gap and kernel not in kernels:
        return f"{gap} Run again without nvidia_driver_kernel before you reboot."
    if gap and kernel in unserved and (choice.prebuilt or _is_by_dkms(installer, choice)):
        return f"{gap} {kernel_needs.unserved_kernel(installer, choice, kernel)}"
    return gap
