"""Removes all that this collection installed: first what needs the driver, and last the repositories."""

from __future__ import annotations

from collections.abc import Mapping

from .._catalog.nvidia_packages import is_nvidia_package, is_part_of_driver
from .._cuda.own_prefixes import component_of, recorded_toolkits
from .._driver import services
from .._driver.removal import UNRECORDED, remove_theirs, removed_module_is_loaded
from .._errors import Refusal
from .._formats.install_record import SHARED
from .._hooks.install import remove_hooks
from .._packages.installer import Installer
from .._packages.removal import plan_removal, remove_packages
from .._packages.repositories import remove_repositories
from .._plan.stack import require_packages
from .._probe import failed_checks, health
from .._repair import journal as repair
from .._session.installers import can_remove
from .._session.session import Session
from .._stack.components import COMPONENTS
from .._upgrade import journal, lease
from .._upgrade.boot_loader import remove_pin
from .cache_removal import remove_downloads


def uninstall(session: Session) -> None:
    """The work of nvidia_uninstall."""
    session.result.update(removed=[], others=[], reboot_required=False)
    if not can_remove(session):
        session.ledger.warnings.append("This system is not supported, so nothing is removed.")
        return
    _require_no_repair(session)
    upgrade_files = _upgrade_files(session)
    _remove_components(session, _packages_of_others(session))
    remove_pin(session.installer)
    remove_downloads(session.ledger, session.context.cache, upgrade_files)
    for path in filter(
        session.machine.exists, (journal.PATH, lease.REPAIR_PATH, failed_checks.PATH, health.VERIFIED_GPUS)
    ):
        session.ledger.put_state(f"remove {path}", path, None)


def _require_no_repair(session: Session) -> None:
    """A node that only stays drained may be on its way out of the fleet."""
    found = repair.read_journal(session.machine) if session.privileged else None
    if found and found.is_open and found.phase != repair.HELD:
        raise Refusal(
            "A repair of this host is unfinished, and may have stopped its services.",
            "Run the playbook repair again to finish it.",
        )


def _upgrade_files(session: Session) -> dict[str, str]:
    """The checksums, by path, of the packages that upgrades keep for a rollback."""
    upgrade = journal.read_journal(session.machine) if session.privileged else None
    if upgrade and upgrade.is_open:
        raise Refusal(
            "An upgrade of this host is unfinished, and may have taken it from its scheduler.",
            "Run the playbook upgrade again to finish it.",
        )
    journals = [upgrade, journal.load_journal(upgrade.previous) if upgrade and upgrade.previous else None]
    return {path: sha256 for kept in filter(None, journals) for path, sha256 in kept.stash.values()}


def _packages_of_others(session: Session) -> dict[str, str]:
    """With the option `others`, the NVIDIA and CUDA packages that someone else installed, and their versions."""
    ours, packages = session.ledger.record.packages, session.host.packages if session.params["others"] else ()
    nvidia_packages = [row for row in packages if is_nvidia_package(row.name, row.version)]
    return {row.name: row.version for row in nvidia_packages if row.name not in ours}


def _remove_components(session: Session, theirs: Mapping[str, str]) -> None:
    installer, ledger = session.installer, session.ledger
    if theirs:
        require_packages(session.host.system, "gpufleet_uninstall_others")
    has_vendors_image = any(map(session.machine.exists, ("/etc/dgx-release", "/etc/nv_tegra_release")))
    if theirs and (has_vendors_image or installer.system.driver_owner):
        raise Refusal("NVIDIA's packages are part of this host's system.", "Leave gpufleet_uninstall_others out.")
    if (theirs or ledger.record.in_use) and (users := services.busy_with(session.machine)):
        raise Refusal(f"Nothing is removed while the GPUs are in use by {users}.", "Drain the node first.")

    remove_hooks(ledger)  # first, or it would report the driver's removal as a fault
    above_driver = [name for name, version in theirs.items() if not is_part_of_driver(name, version)]
    for component in reversed(COMPONENTS):
        component.prepare_uninstall(session, theirs)
    for component in reversed(COMPONENTS):
        remove_theirs(installer, above_driver)  # each time, since theirs may need ours and ours theirs
        component.uninstall(session, theirs)
    _remove_the_rest(installer, [component_of(home) for home in recorded_toolkits(session)])

    gone = [row for row in session.host.packages if row.name not in installer.names]
    session.result.update(
        removed=[f"{row.name} {row.version}" for row in gone if row.name not in theirs],
        others=[f"{row.name} {row.version}" for row in gone if row.name in theirs],
        reboot_required=bool(ledger.do(removed_module_is_loaded, installer)),
    )
    if session.params["others"]:
        _say_what_stays(session, sorted(installer.names.intersection(theirs)))


def _remove_the_rest(installer: Installer, staying: list[str]) -> None:
    """`staying` are the toolkits whose packages serve other hosts."""
    record = installer.ledger.record
    components = [name for name in record.in_use if name not in (SHARED, *staying)]
    for component in (*components, *[UNRECORDED] * bool(record.entry(SHARED).packages)):
        remove_packages(installer, component, *plan_removal(installer, component))
    remove_repositories(installer)
    # A package that another has come to need is that one's now.
    record.components = {name: record.entry(name) for name in (*staying, *[SHARED] * bool(staying))}


def _say_what_stays(session: Session, needed: list[str]) -> None:
    """In place of the removers' warnings, which do not know that others' packages go too."""
    host, warnings = session.host, session.ledger.warnings
    loose = tuple(row.path for row in host.toolkits if row.method not in ("package", "distro"))
    outdated = {warning for warning, place in session.ledger.not_ours.items() if not place.startswith(loose)}
    warnings[:] = [warning for warning in warnings if warning not in outdated]
    if needed:
        warnings.append(f"Other software needs {', '.join(needed)}, so that stays.")
