"""Fabric Manager, without which CUDA does not start on a host with NVSwitches."""

from __future__ import annotations

from .._catalog.driver_sets import SUBNET_MANAGER, nvlink5_packages
from .._catalog.packages import companion_of
from .._formats.install_record import DRIVER
from .._packages.holds import with_hold_plugin
from .._packages.installer import Installer
from .._packages.transactions import install_packages
from .._plan.available import NVLINK5
from .._plan.driver_choice import DriverChoice
from .._plan.driver_requests import fabric_request
from .._plan.transaction import Change, Request, Rules
from .._probe.kernel.fabric import read_fabric_manager
from . import services
from .services import FABRIC_MANAGER


def _runs_from_elsewhere(installer: Installer) -> bool:
    """From a tar file or a container."""
    if any(companion_of(name) == "fabric" for name in installer.names):
        return False
    return read_fabric_manager(installer.machine, (), nvswitch=True).installed


def stage_subnet_manager(installer: Installer, choice: DriverChoice) -> None:
    """Only NVIDIA has it, whoever made the driver."""
    if choice.fabric == NVLINK5 and SUBNET_MANAGER not in installer.names:
        installer.manager.index("nvidia")


def missing_fabric(installer: Installer, choice: DriverChoice) -> Request | None:
    """What a driver that does not come from this transaction lacks."""
    if not choice.fabric or _runs_from_elsewhere(installer):
        return None
    whole = tuple(package for package in installer.packages if package.configured)
    needed = nvlink5_packages(installer.system) if choice.fabric == NVLINK5 else []
    found = read_fabric_manager(installer.machine, whole, nvswitch=False)
    if found.version == choice.version and found.installed and {package.name for package in whole} >= set(needed):
        return None
    if choice.source != "distro" and installer.staged.shield_driver and installer.manager.shield_hides_packages:
        installer.staged.shield_driver = False  # it hides Fabric Manager too, and the holds take its place
        installer.unstage()
    stage_subnet_manager(installer, choice)
    index = installer.manager.index("distro" if choice.source == "distro" else "nvidia")
    return fabric_request(index, installer.system, choice, whole)


def plan_fabric(installer: Installer, choice: DriverChoice, request: Request) -> tuple[Request, list[Change]]:
    request = with_hold_plugin(installer, request)
    rules = Rules(f"Installing Fabric Manager {choice.version}", choice.version, frozenset(request.remove))
    return request, installer.simulate(request, rules)


def install_fabric(installer: Installer, choice: DriverChoice) -> None:
    """Beside a driver that stays."""
    request = missing_fabric(installer, choice)
    if request is None:
        return
    request, changes = plan_fabric(installer, choice, request)
    # Its package may start the service, and reload systemd.
    if not installer.drains_first and (jobs := services.busy_with(installer.machine, services.NO_JOBS)):
        warning = f"Fabric Manager {choice.version} is not installed while the GPUs are in use by {jobs}."
        installer.ledger.warnings.append(warning)
        return
    install_packages(installer, DRIVER, request, changes)


def ensure_fabric_service(installer: Installer, choice: DriverChoice, start: bool) -> None:
    ledger = installer.ledger
    if not choice.fabric or _runs_from_elsewhere(installer):
        return
    unit = services.unit_file(installer.machine, FABRIC_MANAGER)
    if unit is None:
        if ledger.dry and installer.packages != installer.host.packages:
            ledger.changes.append(f"enable {FABRIC_MANAGER}")
        else:
            ledger.warnings.append(f"{FABRIC_MANAGER} is missing or masked. CUDA fails with error 802 without it.")
        return
    services.enable(ledger, FABRIC_MANAGER, unit)
    if not start or services.active_units(ledger, [FABRIC_MANAGER]):
        return
    # It trains the links anew, which breaks the jobs that use them.
    if jobs := services.busy_with(installer.machine, services.NO_JOBS):
        ledger.warnings.append(f"Fabric Manager is stopped, and is not started while the GPUs are in use by {jobs}.")
    else:
        services.start(ledger, FABRIC_MANAGER)
