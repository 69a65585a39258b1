"""Plans the move to another kernel, and makes that kernel ready to boot while the node still runs its jobs."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from .._catalog.packages import belongs_to_driver, is_prebuilt_module
from .._driver import kernel_module, kernel_needs
from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._options.requested_stack import RequestedStack
from .._packages.installer import Installer
from .._packages.transactions import hold_packages, run_transaction
from .._plan.compatibility import branch_objection
from .._plan.driver_choice import DriverChoice
from .._plan.hardware import find_targets
from .._plan.stack import require_packages
from .._plan.transaction import Request, Rules
from .._probe.kernel.grub import default_is_hidden
from .._probe.kernel.kernel_image import boots_from_the_network
from .._probe.kernel.kernels import installed_kernels, next_boot_kernel
from .._session.planning import IndexVersions
from .._session.session import Session
from .._version import kernel_order, numbers
from .boot_loader import boot_loader
from .journal import Journal, KernelMove, Snapshot
from .kernel_packages import choose_kernel, kernel_request, with_headers, without_held_meta
from .policy import INSTALLED
from .room import require_room_for_kernel
from .switch import require_bootable
from .target import find_target
from .trial_build import try_build

_UNHARMED = "Nothing was drained, and the next boot stays on kernel {}."


def new_driver(after: Snapshot | None) -> DriverChoice | None:
    """The one whose packages come with this upgrade."""
    if not (after and after.choices and after.choices["driver"]):
        return None
    arrives = any(belongs_to_driver(name, version) for name, version in after.present.items())
    return DriverChoice(**after.choices["driver"]) if arrives else None


def _installed_driver(installer: Installer) -> DriverChoice | None:
    driver, prebuilt = installer.host.driver, any(map(is_prebuilt_module, installer.names))
    if not driver.installed_version:
        return None
    return DriverChoice(driver.installed_version, driver.kernel_modules, driver.source, True, prebuilt=prebuilt)


def _require_way_back(installer: Installer) -> None:
    running = installer.host.system.kernel
    if running not in installed_kernels(installer.machine):
        raise Refusal(
            f"The running kernel {running} is not installed, so there would be no way back to it.",
            "Install it again. For a container, update the kernel of its host.",
        )
    boot_loader(installer).require_boot_once()


def plan_kernel(session: Session, wanted: str, requested: RequestedStack) -> tuple[Snapshot | None, KernelMove | None]:
    """Where the request leads the other packages, and the kernel. It changes nothing."""
    require_packages(session.host.system, "kernel updates")
    of_the_rest, installer, running = session.installer, session.new_installer(), str(session.host.system.kernel)
    installer.staged.refreshes_all = True  # or the latest kernel would differ with the age of each node's index
    kernel = choose_kernel(installer, wanted)
    if kernel == running:
        return find_target(session, requested), None
    _require_way_back(installer)
    if session.host.driver.loaded_version and not session.host.driver.installed_version:
        raise Refusal(
            f"The loaded driver is not installed on this node, so it cannot be built for kernel {kernel}.",
            "Update the kernel with the tool that loads the driver.",
        )
    if kernel not in installed_kernels(session.machine):
        require_room_for_kernel(session.machine, running)
    kernel_request(installer, kernel)  # so that a kernel that does not exist is refused as such
    of_the_rest.coming_kernel = installer.coming_kernel = kernel
    after = find_target(session, requested)
    _simulate(installer, kernel, new_driver(after))
    return after, KernelMove(running, kernel)


def settle_next_boot(session: Session, wanted: str | None, is_verified: bool) -> None:
    """For a node whose kernel does not move, and whose next boot would start another one."""
    machine, running = session.machine, str(session.host.system.kernel)
    coming = None if default_is_hidden(machine) or boots_from_the_network(machine) else next_boot_kernel(machine)
    if coming in (None, running) or running not in installed_kernels(machine):
        return
    fix = ""
    if wanted and is_verified:
        loader = boot_loader(session.installer)
        try:
            loader.require_boot_once()
        except Refusal:
            fix = " Choose the default in the boot loader yourself."
        else:
            session.ledger.act(f"make kernel {running} the default", partial(loader.make_default, running))
            session.ledger.warnings.append(f"The default kernel changes from {coming} to {running}, which runs.")
            return
    elif not wanted and kernel_order(str(coming)) > kernel_order(running):
        fix = f" To move to it with a way back, set gpufleet_upgrade_kernel: {INSTALLED}."
    session.ledger.warnings.append(f"Kernel {running} runs, but the next boot starts {coming}.{fix}")


def _request(installer: Installer, kernel: str, driver: DriverChoice | None) -> Request:
    """A deb with headers builds the modules as it arrives, so those come later, and go again if a build fails."""
    request = kernel_request(installer, kernel)
    builds = driver and not driver.prebuilt and not kernel_module.has_module(installer.machine, kernel, driver.version)
    return request if builds and not installer.system.uses_rpm else with_headers(installer, request, kernel)


def _simulate(installer: Installer, kernel: str, new: DriverChoice | None) -> None:
    driver, system = new or _installed_driver(installer), installer.system
    request = _request(installer, kernel, driver)
    if driver and not kernel_module.has_module(installer.machine, kernel, driver.version):
        has_source = new or installer.machine.glob("/usr/src/nvidia*/dkms.conf")
        if not ((system.has_signed_modules or system.has_precompiled_streams) if driver.prebuilt else has_source):
            raise kernel_needs.not_rebuilt(driver, kernel)
        whole = kernel_needs.with_kernel_needs(installer, driver, request, [kernel], vital=kernel)[0]
        request = request if new and new.prebuilt else without_held_meta(installer, whole)  # those come with it
    if request.install:
        version = driver.version if driver and driver.prebuilt and not new else None
        request = replace(request, moves_held=True) if version else request  # so the rules name the driver that fits
        changes = installer.simulate(request, Rules(f"Installing kernel {kernel}", version, adds_kernel=True))
        installer.downloads.update(installer.manager.download_sizes(request, changes))


def plan_kernel_rollback(session: Session, earlier: Journal) -> KernelMove | None:
    """`earlier` is the upgrade to undo, or a rollback of it that did not succeed."""
    move, running = earlier.kernel, str(session.host.system.kernel)
    if not move:
        return None
    now, back = (move.before, move.after) if earlier.is_rollback else (move.after, move.before)
    if running == back:
        return None
    if running != now or back not in installed_kernels(session.machine):
        raise Refusal(
            f"The kernels have changed since the upgrade from {back} to {now}.",
            "Leave gpufleet_upgrade_rollback out, and name the release that you want in gpufleet_upgrade_kernel.",
        )
    _require_way_back(session.installer)
    require_bootable(session.installer, None if earlier.moves_packages else earlier.before.driver[0], back)
    return KernelMove(running, back)


def install_kernel(session: Session, journal: Journal, move: KernelMove) -> None:
    """The next boot stays on the running kernel, whatever happens."""
    installer, new = session.installer, new_driver(journal.after)
    driver, loader = new or _installed_driver(installer), boot_loader(installer)
    try:
        with loader.staying_on(move.before):
            with kernel_module.without_autoinstall(session.machine):  # a failed build would leave it half configured
                _install(installer, _request(installer, move.after, driver), move.after)
                if new and not new.prebuilt:  # the old driver need not build for the new kernel
                    _install_needs(installer, new, move.after)
            loader.entry(move.after)
            if new and not new.prebuilt:
                try_build(installer, journal, move.after)
            elif not new:
                if driver:
                    _install_needs(installer, driver, move.after)
                kernel_module.equip_kernel(installer, move.after, driver.version if driver else None)
            _require_ready(installer, driver.version if driver and not new else None, move)
    except kernel_module.BuildFailure as failure:
        raise Refusal(failure.cause + _UNHARMED.format(move.before), _other_driver(session, driver)) from failure


def _require_ready(installer: Installer, version: str | None, move: KernelMove) -> None:
    try:
        require_bootable(installer, version, move.after)
    except Refusal as gap:
        cause = f"Kernel {move.after} cannot become the default. If it did: {gap.cause} {_UNHARMED.format(move.before)}"
        raise Refusal(cause, gap.fix.removeprefix("Do not reboot. ")) from gap


def _install(installer: Installer, request: Request, kernel: str) -> None:
    """Not in the install record, so that no rollback or uninstall removes it."""
    if request.install:
        changes = installer.simulate(request, Rules(f"Installing kernel {kernel}", adds_kernel=True))
        installer.manager.download(request, changes)
        run_transaction(installer, request, changes)


def _install_needs(installer: Installer, driver: DriverChoice, kernel: str) -> None:
    if kernel_module.has_module(installer.machine, kernel, driver.version):
        return
    kernel_needs.choose_compiler(installer, driver, [kernel])
    kernel_needs.install_kernel_needs(installer, driver, [kernel], vital=True)
    if driver.prebuilt and installer.ledger.record.entry(DRIVER).holds:
        hold_packages(installer, DRIVER, {name for name in installer.names if is_prebuilt_module(name)})


def _other_driver(session: Session, driver: DriverChoice | None) -> str:
    """The fix for a build that failed. NVIDIA adds support for new kernels to the later releases of each branch."""
    newer = _newer_releases(session, driver) if driver and driver.source in ("nvidia", "distro") else []
    if not newer:
        return "Name an older kernel in gpufleet_upgrade_kernel, or correct the error above; then run again."
    return (
        f"Move the driver with the kernel: set nvidia_driver_version to {' or '.join(newer)}, and run again."
        " That driver too is built before any drain."
    )


def _newer_releases(session: Session, driver: DriverChoice) -> list[str]:
    """The last releases of the nearest branches that the repository has for these GPUs."""
    targets, index = find_targets(session.host, (), session.catalog, []), IndexVersions(session, session.host.packages)
    session.installer.staged.shield_driver = False
    branches = [row.branch for row in session.catalog.drivers if row.branch >= driver.branch]
    kinds = [replace(driver.kind, branch=branch) for branch in branches if not branch_objection(branch, targets)]
    try:
        newest = [max(index.driver_versions(kind), key=numbers, default="0") for kind in kinds]
    except Refusal:  # an unreachable repository must not hide the failed build
        return []
    return [version for version in newest if numbers(version) > numbers(driver.version)][:3]
