"""The one way to take the GPUs away for a change of the driver, and to bring them back as they were."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .._containers.cdi import refresh_cdi
from .._errors import Refusal
from .._packages.installer import Installer
from .._plan.driver_choice import DriverChoice
from .._probe.gpu.saved_settings import SavedGpu
from . import gpu_settings, kernel_module, services
from .services import NO_JOBS, busy_with, wait_for_idle_gpus

_TRIES = 3
_SHORT_WAIT = 5  # seconds, for a helper such as a monitor's nvidia-smi


def in_upgrade(installer: Installer) -> bool:
    """An upgrade chooses the moments itself, and has the settings in its journal."""
    return installer.drains_first or not installer.may_repair


def save_settings(installer: Installer) -> None:
    """Enough where only the persistence daemon restarts."""
    if not in_upgrade(installer):
        gpu_settings.save_for_unload(installer.ledger)


def needs_unload(installer: Installer, choice: DriverChoice) -> bool:
    """Whether a runfile's installer or uninstaller would meet the loaded module, which both of them unload."""
    driver = installer.host.driver
    return driver.loaded_version is not None and "runfile" in (choice.source, driver.source)


def require_replaceable(installer: Installer, choice: DriverChoice, waits_for_boot: bool = False) -> None:
    """Before the download of a driver that will replace the loaded one."""
    # Fabric Manager's package restarts it, which breaks jobs even though the module stays.
    can_wait = not (choice.fabric or needs_unload(installer, choice))
    if not (installer.drains_first or (waits_for_boot and can_wait)):
        desktop = "On a desktop, whose GPU is never free, set nvidia_driver_activate: next_boot."
        services.require_idle_gpus(installer.machine, "replaced", desktop if can_wait else "")
    _require_safe_to_unload(installer)


def _require_safe_to_unload(installer: Installer) -> None:
    if not in_upgrade(installer) and gpu_settings.would_lose_layout(installer.machine):
        raise Refusal(
            "The MIG layout cannot be read while nvidia-smi does not work, and a reload would erase it.",
            "Make nvidia-smi work. Or reboot the host yourself, run again, and create the layout afterwards.",
        )


def release_gpus(installer: Installer) -> None:
    _require_safe_to_unload(installer)
    save_settings(installer)
    services.stop_gpu_services(installer.ledger)


def unload(installer: Installer, release: Callable[[Installer], None] = release_gpus) -> bool:
    """Tries again, since udev or a monitor may start a helper at any moment."""
    for __ in range(_TRIES):
        release(installer)
        if kernel_module.unload(installer.ledger):
            return True
        if not wait_for_idle_gpus(installer.machine, _SHORT_WAIT):
            break
    return False


def bring_back(
    installer: Installer,
    gpus: Sequence[SavedGpu],
    units: Sequence[str] = (),
    before_monitors: Callable[[], None] = lambda: None,
) -> None:
    """Services and settings, each after what it needs. Raises NotRestored once all else is up."""
    ledger, machine = installer.ledger, installer.machine
    restorer = gpu_settings.Restorer(ledger, gpus)
    remakes_layout = restorer.lacks_layout
    if restorer.lacks_mig_mode and wait_for_idle_gpus(machine, _SHORT_WAIT, NO_JOBS):
        services.stop_gpu_services(ledger)
        restorer.enable_mig()
    elif restorer.lacks_mig_mode:
        restorer.reasons.append(f"MIG cannot be turned on while the GPUs are in use by {busy_with(machine, NO_JOBS)}.")
    elif remakes_layout:
        services.stop_gpu_services(ledger, services.MONITORS)  # after a boot they have found no instances
    services.start_gpu_services(ledger, units, services.DRIVER_DAEMONS)
    restorer.restore()
    restorer.restore_requested()
    try:
        before_monitors()
    finally:
        services.start_gpu_services(ledger, units)
    if remakes_layout:  # it has read the instances' UUIDs and device files at its start
        ledger.run("systemctl", "try-restart", "slurmd.service")
    restorer.require_restored()
    gpu_settings.forget(ledger)


def resume_gpus(installer: Installer) -> None:
    """With the loaded driver, for what this run or an earlier one has stopped and saved."""
    if in_upgrade(installer):
        return
    gpus = gpu_settings.due(installer.ledger)
    if gpus is None:
        services.start_gpu_services(installer.ledger)
    else:
        bring_back(installer, gpus, before_monitors=lambda: refresh_cdi(installer))
