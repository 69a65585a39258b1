"""A driver from packages, in one transaction with all that it needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._catalog import packages as names
from .._errors import Refusal
from .._formats.install_record import DRIVER, Pending, Transaction
from .._options.tables.driver import DriverSettings
from .._packages.apt.files import NON_FREE_SOURCES
from .._packages.holds import with_hold_plugin
from .._packages.installer import Installer
from .._packages.transactions import install_packages, resumed
from .._plan.driver_choice import DriverChoice
from .._plan.driver_requests import driver_request, header_meta_packages, persistence_daemon
from .._plan.record import wanted_driver
from .._plan.transaction import Change, Request, Rules
from .._probe.model import Package
from .._system.ledger import Ledger
from . import gpu_settings, reload, services, take_over
from .cuda_metas import keep_toolkits, with_cuda_metas
from .fabric import stage_subnet_manager
from .kernel_module import explain_failed_build
from .kernel_needs import target_kernels, unserved_kernel, with_kernel_needs, with_what_fits


@dataclass(frozen=True)
class _Plan:
    """A transaction that is simulated and checked."""

    request: Request
    changes: list[Change]
    unserved: list[str]  # the kernels for which no repository has what it takes
    roots: tuple[str, ...]


def driver_packages(installer: Installer) -> list[Package]:
    return [package for package in installer.packages if names.belongs_to_driver(package.name, package.version)]


def _is_replacing(installer: Installer, choice: DriverChoice, settings: DriverSettings) -> bool:
    has_driver = any(names.follows_driver_version(package.name, package.version) for package in installer.packages)
    resumes = installer.ledger.record.entry(DRIVER).pending.packages is Transaction.REPLACE
    return choice.takes_over or resumes or (has_driver and settings.allow_replace)


def _begun(ledger: Ledger, choice: DriverChoice) -> set[str]:
    entry = ledger.record.entry(DRIVER)
    resumes = ledger.record.unfinished(DRIVER) and entry.wanted == wanted_driver(choice)
    return set(entry.roots) - set(entry.pending.going) if resumes else set()


def _plan(installer: Installer, choice: DriverChoice, settings: DriverSettings) -> _Plan:
    system, kernels = installer.system, target_kernels(installer, settings.kernel)
    # Ubuntu builds a driver's modules for the kernels of its day, so the running kernel may have none.
    if with_kernel := bool(choice.prebuilt and installer.coming_kernel):
        kernels = [str(installer.coming_kernel)]
    stage_subnet_manager(installer, choice)
    index = installer.manager.index(choice.source)
    if choice.source != "distro":  # the plan may have looked there too
        installer.staged.files.pop(NON_FREE_SOURCES, None)
    request = driver_request(index, system, choice, installer.packages, _begun(installer.ledger, choice))
    roots = tuple(name for name, version in request.install.items() if version)
    request, unserved = with_kernel_needs(installer, choice, request, kernels, vital=kernels[0])
    request = installer.manager.with_dkms(with_hold_plugin(installer, request))
    request = resumed(installer, DRIVER, wanted_driver(choice), request)

    replacing, ours = _is_replacing(installer, choice, settings), installer.ledger.record.entry(DRIVER).packages
    succeeded = {None, *map(names.companion_of, request.install)}  # a companion goes only where another takes its place
    removable = frozenset(
        package.name
        for package in driver_packages(installer)
        if (replacing or package.name in ours or "-pinning-" in package.name)
        and names.companion_of(package.name) in succeeded
    )
    # What has a version of its own is part of the driver that the user lets us replace.
    request = with_cuda_metas(installer, request) if replacing else request
    apart = {*request.remove, names.PRIME} - {package.name for package in driver_packages(installer)}
    removable |= apart if replacing else apart.intersection(ours)
    optional = persistence_daemon(request, system, choice.branch) if settings.persistence else []
    optional += [] if choice.prebuilt else header_meta_packages(installer.packages)
    rules = Rules(f"Installing driver {choice.version}", choice.version, removable, adds_kernel=with_kernel)
    try:
        return _Plan(*with_what_fits(installer, request, rules, optional), unserved, roots)
    except Refusal as refusal:
        if choice.prebuilt and "linux-modules-nvidia" in refusal.output:
            raise Refusal(refusal.cause, unserved_kernel(installer, choice, kernels[0]).fix) from refusal
        raise


def install_driver_packages(
    installer: Installer, choice: DriverChoice, settings: DriverSettings, configure: Callable[[], None]
) -> list[str]:
    """`configure` writes what the packages' scripts must find. Returns the kernels that get no module."""
    plan, record = _plan(installer, choice, settings), installer.ledger.record
    moves_driver = any(change.old and names.is_driver_package(change.name, change.old) for change in plan.changes)
    disturbs = installer.host.driver.loaded_version and (choice.takes_over or moves_driver)
    if disturbs:
        reload.require_replaceable(installer, choice, settings.waits_for_boot)

    pending = None
    if _is_replacing(installer, choice, settings):
        replaced = record.entry(DRIVER).pending.replaces or installer.host.driver.installed_version or ""
        may_load = None if settings.waits_for_boot else choice.version
        pending = Pending(packages=Transaction.REPLACE, replaces=replaced, reload=may_load)
    if metas := sorted(change.name for change in plan.changes if names.is_cuda_meta(change.name) and not change.new):
        installer.ledger.warnings.append(
            f"{', '.join(metas)} would bring the old kind of driver back, and go with it. The toolkit stays."
        )
    overwritten = take_over.fetch_overwritten(installer, choice, plan.changes)

    def make_way() -> None:
        if disturbs and not installer.drains_first and (choice.fabric or not settings.waits_for_boot):
            services.require_idle_gpus(installer.machine, "replaced")  # a job may have started during the download
        if disturbs and settings.waits_for_boot:
            gpu_settings.save_for_reboot(installer.ledger)  # nvidia-smi stops working with the new libraries
        elif disturbs:
            reload.release_gpus(installer)
        if choice.takes_over:
            take_over.remove_runfile_driver(installer)
        keep_toolkits(installer, metas)
        configure()

    request, changes, wanted = plan.request, plan.changes, wanted_driver(choice)
    try:
        install_packages(
            installer, DRIVER, request, changes, wanted=wanted, roots=plan.roots, pending=pending, before=make_way
        )
    except Refusal as failure:
        if record.unfinished(DRIVER):
            explain_failed_build(installer.machine, failure, target_kernels(installer, settings.kernel), choice.version)
        raise
    take_over.restore_overwritten(installer, overwritten)
    if choice.takes_over:
        entry = record.entry(DRIVER)
        entry.packages = sorted({*entry.packages, *(package.name for package in driver_packages(installer))})
        entry.roots = sorted({*entry.roots, *plan.roots})
    return plan.unserved


def restore_driver_packages(installer: Installer, choice: DriverChoice) -> None:
    """Puts back what someone has removed from our own driver. It only adds, and a host that works is not failed."""
    entry = installer.ledger.record.entry(DRIVER)
    recorded = entry.wanted.version, entry.wanted.kernel_modules, entry.wanted.source
    # Fabric Manager has its own rules.
    missing = {name for name in set(entry.packages) - installer.names if not names.companion_of(name)}
    gone = sorted(missing.intersection(entry.roots))
    if not gone or recorded != (choice.version, choice.kernel_modules, choice.source):
        return
    shape = replace(choice, compute_only=entry.wanted.compute_only, fabric=None)
    try:
        index, system = installer.manager.index(choice.source), installer.system
        whole = driver_request(index, system, shape, (), entry.roots)
        if not set(gone) <= set(whole.pins):
            raise Refusal("The repository no longer has them.", "")
        request = replace(whole, install={name: whole.pins[name] for name in sorted(missing) if name in whole.pins})
        changes = installer.simulate(request, Rules("Putting them back", choice.version))
        if moved := [change.name for change in changes if change.old]:
            raise Refusal(f"Putting them back would change {', '.join(moved[:6])}.", "")
    except Refusal as refusal:
        installer.ledger.warnings.append(f"Driver {choice.version} has lost {', '.join(gone)}. {refusal.cause}")
        return
    install_packages(installer, DRIVER, request, changes)
