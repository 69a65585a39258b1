"""All that can be known and fetched before any node is drained."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from .._catalog.packages import is_dkms_package
from .._driver import gpu_settings
from .._driver.kernel_module import has_headers, resume_autoinstall
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.requested_stack import RequestedStack
from .._packages.installer import Installer
from .._plan.inventory import inventory
from .._probe.gpu.saved_settings import with_later_changes
from .._probe.machine import Machine
from .._probe.schedulers import SCHEDULER_DAEMONS, scheduler_daemon
from .._session.installers import download_bytes
from .._session.session import Session
from .._system.ledger import Ledger
from .._text import some
from .._version import starts_with
from . import gpu_changes, holders, lease
from .digests import digest
from .health import already_failing, fault_of_untouched, known_faults
from .journal import (
    ROLLED_BACK,
    UNCHANGED,
    UPGRADED,
    Journal,
    KernelMove,
    NodeJournal,
    Phase,
    Snapshot,
    load_journal,
    read_journal,
)
from .kernel import install_kernel, plan_kernel, plan_kernel_rollback, settle_next_boot
from .later import take_in_later_changes
from .needs import leave_changed_packages, spare_what_is_needed
from .package_cache import PackageCache
from .packages import installed_versions, packages_of
from .policy import NO_WAY_BACK, Policy
from .room import require_room_to_prepare
from .snapshots import as_it_is, capture
from .target import find_target


def basis(session: Session, snapshot: Snapshot) -> str:
    have = installed_versions(session.host.packages)
    packages = {name: have.get(name) for name in snapshot.packages}
    return digest([session.host.system.kernel, packages, session.ledger.new_dry_run().record.dumps()])


def replaced_files(installer: Installer, journal: Journal) -> list[str]:
    return packages_of(installer).files(list(journal.before.present))


def require_reboot_allowed(session: Session, journal: Journal, policy: Policy) -> None:
    cause = holders.reboot_cause(session.machine, session.installer.shell) if journal.reloads else None
    if journal.kernel:
        cause = f"it moves to kernel {journal.kernel.after}"
    if cause and not policy.allow_reboot:
        raise Refusal(f"This node needs a reboot for the switch: {cause}.", policy.reboot_fix)
    journal.reboots = bool(cause) or (journal.reloads and policy.always_reboot)


def prepare(session: Session, policy: Policy, requested: RequestedStack) -> None:
    ledger, host, earlier = session.ledger, session.host, read_journal(session.machine)
    before = inventory(host)
    session.result.update(before=before, after=before, work=None)
    lease.require_no_repair(session.machine, policy)
    if earlier:
        lease.require_free(earlier, policy)
    if earlier and earlier.is_open:
        require_same_scheduler(earlier, policy)
    ledger.do(resume_autoinstall, session.machine)  # after a run that was killed
    if earlier and earlier.is_open and not _may_move_on(earlier, policy):
        journal = _resumed(session, earlier, policy)
    else:
        with _dry_run(session):
            planned = _planned(session, policy, requested, earlier, ledger)
        if planned and planned.kernel and not (ledger.dry or planned.is_rollback):
            planned = _with_kernel_installed(session, policy, requested, planned, planned.kernel)
        if planned is None and earlier and earlier.is_open:
            planned = earlier  # it is where it should be, and waits only for its checks
        if planned is None:
            if not session.result.get("skipped_because"):
                session.result["unhealthy"] = fault_of_untouched(policy, ledger.dry)
            if not policy.rollback:
                settle_next_boot(session, policy.kernel, is_verified=not session.result.get("unhealthy"))
            return
        journal = planned
        if policy.kernel and not (journal.kernel or policy.rollback):
            settle_next_boot(session, policy.kernel, is_verified=not journal.baseline.faults)
    if journal.held_for:
        ledger.warnings.append(f"An earlier run found a fault on this node: {journal.held_for}")
    gpus = Counter(gpu.pci_device_id for gpu in host.gpus)
    system = host.system
    kind = [system.distribution, system.release, system.architecture, host.nvswitch, gpus, journal.after.versions]
    session.result.update(
        work="resume" if journal.is_open else "rollback" if journal.is_rollback else "upgrade",
        before=journal.before.versions,
        after=(journal.before if _turns_back(journal, policy) else journal.goal).versions,
        kind=digest(kind)[:12],
        busy=bool(holders.gpu_holders(session.machine)),
        gpu_pods=holders.gpu_pods(session.machine, journal.changes_mig) if journal.takes_gpus else [],
        faulty=bool(journal.baseline.faults),
        drains=journal.drains,
        reboots=journal.reboots or bool(journal.goal.gpu_settings and journal.goal.gpu_settings.needs_reboot),
    )
    lease.take(journal, policy)
    ledger.act("prepare the upgrade", journal.save)


@contextmanager
def _dry_run(session: Session) -> Iterator[None]:
    real = session.ledger
    session.ledger = real.new_dry_run()
    session.ledger.warnings = real.warnings
    try:
        yield
    finally:
        session.ledger = real


def _start_over(session: Session) -> None:
    """Forgets what the installers have planned and read."""
    while session.installers:
        session.installers.pop().staged.close()
    session.read_again()


def _with_kernel_installed(
    session: Session, policy: Policy, requested: RequestedStack, first: Journal, move: KernelMove
) -> Journal | None:
    """The first plan has refused what it can. The second starts from the node with the new kernel's packages."""
    real, downloaded = session.ledger, session.result["download_bytes"]
    _start_over(session)
    install_kernel(session, first, move)
    real.save()
    with _dry_run(session):
        _start_over(session)
        session.installer.coming_kernel = move.after
        second = _planned(session, policy, requested, first, real, move)
    session.result["download_bytes"] = downloaded
    return second


def _turns_back(journal: Journal, policy: Policy) -> bool:
    return policy.rollback and not journal.is_rollback


def _may_move_on(journal: Journal, policy: Policy) -> bool:
    """A node that is held for an old fault has whole packages, and another version may be its cure."""
    return bool(journal.held_for) and not policy.rollback and not journal.serves(policy.rollback, policy.request_digest)


def _keep_drained(journal: Journal, held: Journal) -> None:
    journal.phase, journal.drains, journal.began, journal.held_for = Phase.DRAINING, True, held.began, held.held_for
    journal.was_in_service, journal.baseline.services = held.was_in_service, held.baseline.services


def require_same_scheduler(journal: NodeJournal, policy: Policy, work: str = "upgrade") -> None:
    if (policy.scheduler or NONE) != journal.scheduler:
        raise Refusal(
            f"An unfinished {work} took this node out of service with the scheduler {journal.scheduler}.",
            f"Run again with gpufleet_upgrade_scheduler: {journal.scheduler}.",
        )


def _resumed(session: Session, journal: Journal, policy: Policy) -> Journal:
    take_in_later_changes(session.installer, journal)
    if journal.phase in (Phase.CHECKING, Phase.RETURNING) and journal.baseline.settings is not None:
        journal.baseline.settings = with_later_changes(journal.baseline.settings, gpu_settings.read(session.machine))
    if _turns_back(journal, policy) and not journal.is_untouched and not journal.undoing:
        if journal.reached:
            leave_changed_packages(session.installer, journal.after, journal.before)
        spare_what_is_needed(session, journal.after, journal.before)
    given_up = (journal.undoing or journal.outcome == UNCHANGED) and not journal.error
    if not _turns_back(journal, policy) and (given_up or not journal.serves(policy.rollback, policy.request_digest)):
        session.result["incomplete"] = (
            "This run only ends an interrupted one, and does not install the versions that you ask for. Fix: Run again."
        )
    return journal


def _planned(
    session: Session,
    policy: Policy,
    requested: RequestedStack,
    earlier: Journal | None,
    real: Ledger,
    move: KernelMove | None = None,
) -> Journal | None:
    previous = _last_success(earlier)
    if policy.rollback and previous and _names_its_start(requested, previous):
        earlier = previous
    if policy.rollback:
        after = _way_back(session, earlier)
        move = plan_kernel_rollback(session, earlier) if after and earlier else None
    elif policy.kernel and not move:
        after, move = plan_kernel(session, policy.kernel, requested)
    else:
        after = find_target(session, requested)
    if after is None and move is None:
        return None
    installer = session.installer
    after = after or as_it_is(installer)
    twice = Counter(package.name for package in session.host.packages)
    if names := [name for name in after.packages if twice[name] > 1]:
        raise Refusal(
            f"{some(names)} is installed twice, as for a second architecture, and only one copy could be put back.",
            "Remove the 32-bit or the older copy first.",
        )
    reloads = bool(after.choices["driver"]) if after.choices else bool(policy.rollback and earlier and earlier.reloads)
    reloads = reloads or bool(move and session.host.driver.loaded_version)
    journal = Journal(
        before=capture(installer, after, session.ledger.predicted),
        after=after,
        reloads=reloads,
        drains=reloads,
        scheduler=scheduler_of(session.machine, policy),
        asked=policy.request_digest,
        basis=basis(session, after),
        is_rollback=policy.rollback,
        previous=previous.dumps() if previous and not policy.rollback else None,
        kernel=move,
    )
    if move:
        journal.before.versions["kernel"], after.versions["kernel"] = move.before, move.after
    journal.drains = reloads or bool(move or holders.file_holders(session.machine, replaced_files(installer, journal)))
    gpu_changes.plan(session, journal, earlier, policy)
    journal.drains |= journal.takes_gpus
    if earlier and earlier.is_open and earlier.drains:
        _keep_drained(journal, earlier)
    require_reboot_allowed(session, journal, policy)
    if journal.takes_gpus and not policy.evict_daemonsets and (pids := holders.daemonset_holders(session.machine)):
        raise Refusal(
            f"A DaemonSet's {holders.describe(session.machine, pids)} has a GPU open, and no drain ends it.",
            "Set gpufleet_upgrade_evict_daemonsets: true.",
        )
    journal.baseline.faults = known_faults(policy, reloads)
    if reloads:
        gpu_settings.to_keep(installer.ledger, gpu_settings.read(session.machine))
    real.warnings.extend(map(already_failing, journal.baseline.faults))
    session.result["download_bytes"] = download_bytes(session)
    require_room_to_prepare(session.machine, session.context.cache, download_bytes(session), reloads)

    older = previous.stash if previous else {}
    known = {**older, **(earlier.stash if earlier else {})}
    cache = PackageCache(session.context.cache, known)
    try:
        _fill(session, cache, journal, policy, real.dry)
    except (Refusal, OSError):
        if not real.dry:
            cache.prune(known)
        raise
    if not real.dry:
        journal.save()
        cache.prune({**older, **journal.stash})
    return journal


def _last_success(earlier: Journal | None) -> Journal | None:
    if earlier and (earlier.phase, earlier.outcome) == (Phase.CLOSED, UPGRADED):
        return earlier
    return load_journal(earlier.previous) if earlier and earlier.previous else None


def _names_its_start(requested: RequestedStack, journal: Journal) -> bool:
    """Unasked, a rollback of a rollout that stopped half-way would take the untouched nodes two versions back."""
    old, new = (str(snapshot.driver[0]) for snapshot in (journal.before, journal.after))
    named = requested.driver
    return named not in (AUTO, NONE) and starts_with(old, named) and not starts_with(new, named)


def scheduler_of(machine: Machine, policy: Policy) -> str:
    if policy.scheduler is None and (name := scheduler_daemon(machine)):
        raise Refusal(
            f"{name} runs on this node, and could start a job in the middle of the switch.",
            f"Set gpufleet_upgrade_scheduler: {SCHEDULER_DAEMONS[name]}, or none if you drain it yourself.",
        )
    return policy.scheduler or NONE


def _can_go_back(journal: Journal) -> bool:
    if journal.is_rollback:
        return journal.outcome != ROLLED_BACK
    return (journal.phase, journal.outcome) == (Phase.CLOSED, UPGRADED)


def _way_back(session: Session, earlier: Journal | None) -> Snapshot | None:
    if not earlier or not _can_go_back(earlier):
        session.result["skipped_because"] = "No upgrade to roll back."
        if (previous := _last_success(earlier)) and previous.before.driver[0] != previous.after.driver[0]:
            session.ledger.warnings.append(
                "The last upgrade left this node as it was. To undo the one before it, also set"
                f" nvidia_driver_version: {previous.before.driver[0]}."
            )
        return None
    earlier = copy.deepcopy(earlier)
    now, back = (earlier.before, earlier.after) if earlier.is_rollback else (earlier.after, earlier.before)
    leave_changed_packages(session.installer, now, back)
    take_in_later_changes(session.installer, earlier)
    spare_what_is_needed(session, now, back)
    kernel = session.host.system.kernel
    builds = any(is_dkms_package(name, version) for name, version in back.present.items())
    if builds and not has_headers(session.machine, str(kernel)):
        raise Refusal(f"The earlier driver's module needs the headers of kernel {kernel}.", "Install them first.")
    return back


def _fill(session: Session, cache: PackageCache, journal: Journal, policy: Policy, dry: bool) -> None:
    """A rollback asks no repository: what the upgrade left in the package cache is all that there is."""
    installer = session.installer
    if journal.is_rollback:
        cache.lacks(journal.before.present)  # the way back from the way back, as far as it is there
        if missing := cache.lacks(journal.after.present):
            raise Refusal(f"The node has no copy of {some(missing)}.", "Upgrade to a version that a repository has.")
    else:
        old = journal.before.present
        if cache.lacks(old):
            installer.manager.index(session.host.driver.source if journal.reloads else "nvidia")
            installer.manager.prepare(old)  # so that a bundle's files come in one go
        for each in session.installers:
            arriving = {change.name: change.new for plan in each.planned for change in plan.changes if change.new}
            if not dry and (missing := cache.fill(each.manager, arriving, dry)):
                raise Refusal(
                    f"The repository no longer has {some(missing)}.",
                    "Synchronise the mirror (gpufleet_mirror), or run again later.",
                )
        if missing := cache.fill(installer.manager, old, dry):
            cause = f"There is no way back: no repository has {some(missing)}."
            if NO_WAY_BACK not in policy.accept:
                raise Refusal(cause, f"Put that on the mirror, or add {NO_WAY_BACK} to gpufleet_upgrade_accept.")
            session.ledger.warnings.append(f"{cause} If the upgrade fails, the node stays drained.")
    journal.stash = cache.files
    if not dry or journal.is_rollback:
        packages_of(installer, cache.files).simulate(journal.after.packages)
