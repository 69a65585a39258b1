"""A prepared node's way out of service and back. Each step says in `next` what the playbook has to do."""

from __future__ import annotations

import signal
import time

from .._driver import gpu_settings
from .._driver.kernel_module import has_module
from .._driver.services import MONITORS, resume_cdi_watch, start_gpu_services, wait_for_idle_gpus
from .._errors import Refusal
from .._plan.inventory import inventory
from .._probe import dcgm
from .._probe.host import read_host
from .._probe.kernel.driver import gpu_users
from .._session.session import Session
from .._slurm.component import GresComponent
from . import gpu_changes, health, holders, lease, switch
from .boot_loader import boot_loader
from .journal import ROLLED_BACK, UNCHANGED, UPGRADED, KernelMove, Phase, load_journal, read_journal
from .later import take_in_later_changes
from .package_cache import PackageCache, require_intact
from .policy import Policy
from .prepare import basis, replaced_files, require_reboot_allowed
from .room import require_room_to_switch

DRAIN, ADVANCE, WAIT, REBOOT, RETURN, STAY = "drain", "advance", "wait", "reboot", "return", "stay"
_HELPERS = 20  # seconds for a monitor's nvidia-smi, or one that udev has started, to end
ONE_WAIT = 30  # seconds; the controller calls again, and a controller that was killed does not


def _out_of_order(phase: str, step: str) -> Refusal:
    return Refusal(f"The upgrade is {phase}, so it cannot {step}.", "Run the playbook gpufleet.nvidia.upgrade.")


class Steps:
    def __init__(self, session: Session, policy: Policy) -> None:
        self._session, self._machine, self._policy = session, session.machine, policy
        self._boot_id = session.machine.read("/proc/sys/kernel/random/boot_id")
        self._kernel = str(session.host.system.kernel)
        self._journal = lease.renew(read_journal(session.machine), policy)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a lost connection must not stop dpkg half-way

    def run(self, step: str) -> None:
        session, journal = self._session, self._journal
        steps = {"begin": self._begin, "advance": self._advance, "cancel": self._cancel, "finish": self._finish}
        if journal.was_in_service is None:
            journal.was_in_service = self._policy.was_in_service
        following = steps[step]()
        if following == STAY:
            journal.owner = None
            resume_cdi_watch(session.ledger, journal.baseline.units)
            if holders.SLURMD in journal.baseline.services:  # scontrol on the node may get its settings from it
                session.installer.shell.run("systemctl", "start", holders.SLURMD)
        journal.save()
        session.ledger.changes.append(f"{step} the upgrade")
        session.result.update(next=following, outcome=journal.outcome, error=journal.error, drains=journal.drains)
        session.result.update(now=inventory(read_host(self._machine)), was_in_service=bool(journal.was_in_service))
        session.result["changes_mig"] = journal.changes_mig and not (journal.undoing or journal.outcome == UNCHANGED)
        if self._follows_with_gres():
            session.result["gres"] = {"starts_slurmd": holders.SLURMD in journal.baseline.services}
        if journal.kernel:
            session.result["now"]["kernel"] = self._kernel
        if journal.scheduler == "kubernetes":
            is_due = journal.takes_gpus and following == DRAIN
            pods = holders.gpu_pods(self._machine, journal.changes_mig) if is_due else []
            session.result.update(boot_id=self._boot_id, gpu_pods=pods)
        if journal.drains and journal.began:
            session.result["seconds_out"] = round(time.time() - journal.began)

    def _begin(self) -> str:
        session, journal, policy = self._session, self._journal, self._policy
        if journal.phase == Phase.PREPARED:
            if basis(session, journal.after) != journal.basis:
                raise Refusal("The node's kernel or packages have changed since it was planned.", "Run again.")
            require_intact(journal.stash)
            require_room_to_switch(self._machine, journal)
            require_reboot_allowed(session, journal, policy)
            journal.drains = journal.takes_gpus or bool(journal.kernel or self._holders())
            journal.phase, journal.began = Phase.DRAINING, time.time()
        elif journal.phase == Phase.DRAINING and not journal.serves(policy.rollback, policy.request_digest):
            return self._cancel()
        elif policy.rollback and not journal.is_rollback and not journal.undoing and journal.outcome != UNCHANGED:
            journal.phase, journal.undoing, journal.outcome, journal.error = Phase.SWITCHING, True, None, None
            journal.held_for = None
        elif journal.phase == Phase.REBOOTING and self._boot_id == journal.boot_id:
            journal.phase = Phase.SWITCHING  # jobs may have come since, and a reboot may no longer be allowed
        elif journal.phase == Phase.CHECKING and journal.held_for and self._runs_another_kernel():
            journal.phase = Phase.SWITCHING  # whoever repaired it has rebooted it, into the pinned kernel
        elif journal.phase == Phase.RETURNING and journal.reloads and journal.boot_id not in ("", self._boot_id):
            journal.phase = Phase.CHECKING  # the verdict, and the GPU settings, were those of an earlier boot
        elif journal.phase == Phase.RETURNING and (fault := self._doubt()):
            if journal.outcome == UNCHANGED and not journal.undoing:
                journal.phase, journal.outcome = Phase.DRAINING, None
                return self._cancel()
            journal.phase, journal.held_for = Phase.CHECKING, fault
        if journal.phase == Phase.RETURNING:
            return RETURN
        journal.waits_until = 0
        return DRAIN if journal.drains else ADVANCE

    def _doubt(self) -> str | None:
        """About the verdict of an earlier run. The first release passed a node in spite of its old faults."""
        if faults := self._journal.baseline.faults:
            return f"The {faults[0]} failed before the upgrade."
        failures = health.failures_now(self._policy)
        return failures[0] if failures else None

    def _hold(self, fault: health.Unhealthy) -> str:
        self._journal.held_for, self._journal.outcome = fault.cause, None
        self._session.result.update(stuck=str(fault), old_fault=True)
        return STAY

    def _release(self, outcome: str) -> str:
        journal = self._journal
        if journal.kernel:
            boot_loader(self._session.installer).make_default(self._kernel)
        self._tell_services("start", but=holders.SLURMD if self._follows_with_gres() else "")
        journal.phase, journal.outcome, journal.held_for, journal.baseline.faults = Phase.RETURNING, outcome, None, []
        return RETURN

    def _follows_with_gres(self) -> bool:
        """Then the playbook starts slurmd, once gres.conf is right. That file may be on another host."""
        return self._journal.takes_gpus and GresComponent().follows_upgrade(self._session)

    def _holders(self) -> list[int]:
        if self._journal.takes_gpus:
            plugins = holders.device_plugins(self._machine) if self._journal.changes_mig else []
            return sorted({*holders.gpu_holders(self._machine), *plugins})
        return holders.file_holders(self._machine, replaced_files(self._session.installer, self._journal))

    def _is_clear(self) -> bool:
        """False where it is worth asking again."""
        journal, policy = self._journal, self._policy
        if not journal.waits_until:
            journal.waits_until = time.time() + policy.patience
            with_slurmd = journal.takes_gpus and journal.scheduler == "slurm"
            named = [*policy.services, *[holders.SLURMD] * (with_slurmd and journal.changes_mig)]
            if not journal.reloads and any(name.startswith(dcgm.STEM) for name in journal.after.packages):
                named += MONITORS  # they run the files that are replaced, and only a reload stops them anyway
            units = holders.units_to_stop(self._machine, self._session.installer.shell, named, with_slurmd)
            journal.baseline.services = list(dict.fromkeys([*journal.baseline.services, *units]))
            journal.save()
            self._tell_services("stop")
        pause = time.time() + ONE_WAIT
        while pids := self._holders():
            if time.time() >= journal.waits_until:
                if policy.kill:
                    self._session.ledger.warnings.append(f"Killed {holders.describe(self._machine, pids)}.")
                    holders.kill(self._machine, pids)
                if pids := self._holders():
                    what = "A GPU is" if journal.takes_gpus else "Files that would be replaced are"
                    raise Refusal(
                        f"{what} still in use by {holders.describe(self._machine, pids)}.",
                        "Stop that program, name its unit in gpufleet_upgrade_services, raise"
                        " gpufleet_upgrade_drain_timeout, or set gpufleet_upgrade_kill: true.",
                    )
            elif time.time() >= pause:
                return False
            else:
                time.sleep(1)
        return True

    def _advance(self) -> str:
        session, journal = self._session, self._journal
        if journal.phase in (Phase.PREPARED, Phase.RETURNING, Phase.CLOSED):
            raise _out_of_order(journal.phase, "advance")
        # A node that waits for its checks may have been given jobs since.
        checks_reload = journal.phase == Phase.CHECKING and journal.takes_gpus
        needs_room = journal.phase in (Phase.DRAINING, Phase.SWITCHING) or checks_reload
        if needs_room and journal.drains and not self._is_clear():
            return WAIT
        if journal.phase == Phase.DRAINING:
            journal.held_for = None
            self._let_go()
            journal.enter(Phase.SWITCHING)
        while True:
            try:
                return self._reach_goal()
            except health.Unhealthy as fault:
                return self._hold(fault)
            except health.Halt as halt:
                session.result["stuck"] = str(halt)
                return STAY
            # Whatever went wrong, a bug in this code included, the node is better off as it was.
            except Exception as failure:
                text = str(failure) if isinstance(failure, (Refusal, OSError)) else repr(failure)
                if journal.held_for:  # it has had its verdict, and what broke since is not the upgrade's doing
                    session.result.update(stuck=text, old_fault=True)
                    return STAY
                if journal.undoing:
                    journal.phase = Phase.SWITCHING
                    session.result["stuck"] = f"The node could not be restored: {text}"
                    return STAY
                journal.undoing, journal.error = True, text
                journal.enter(Phase.SWITCHING)

    def _let_go(self) -> None:
        """Before any package moves, so that a module that will not unload costs nothing."""
        journal, policy, installer = self._journal, self._policy, self._session.installer
        installer.manager.wait_for_locks()  # hours may have passed since the plan
        require_intact(journal.stash)
        require_room_to_switch(self._machine, journal)
        take_in_later_changes(installer, journal)
        if not journal.baseline.is_noted:  # else an interrupted run may have unloaded the module since
            faults = health.note_baseline(journal, installer.shell, policy)
            self._session.ledger.warnings.extend(map(health.already_failing, faults))
            journal.save()
        if journal.reloads and not switch.unload(installer, journal):
            if policy.allow_reboot and not self._holders():
                journal.reboots = True
                return
            users = holders.describe(self._machine, gpu_users(self._machine))
            raise Refusal(
                f"The kernel module does not unload{f': it is in use by {users}' if users else ''}.",
                f"Name what uses it in gpufleet_upgrade_services, or let the node reboot. {policy.reboot_fix}",
            )

    def _require_idle(self, action: str) -> None:
        is_in_use = self._journal.takes_gpus and not wait_for_idle_gpus(self._machine, _HELPERS)
        if is_in_use and (pids := self._holders()):
            users = holders.describe(self._machine, pids)
            raise health.Halt(
                f"The node was not {action}, as {users} has opened a GPU since the drain.",
                "Stop that program, or name its unit in gpufleet_upgrade_services; then run again.",
            )

    def _runs_another_kernel(self) -> bool:
        return self._journal.goal_kernel not in (None, self._kernel)

    def _reboot(self, switch_follows: bool = False) -> str:
        installer, journal, policy = self._session.installer, self._journal, self._policy
        if not policy.allow_reboot:
            what = f"start kernel {journal.goal_kernel}" if self._runs_another_kernel() else "load the module"
            raise Refusal(f"Only a reboot can {what} now.", policy.reboot_fix)
        self._require_idle("rebooted")
        switch.require_bootable(installer, None if switch_follows else journal.goal.driver[0], journal.goal_kernel)
        if move := journal.kernel:
            move.switch_follows, loader = switch_follows, boot_loader(installer)
            loader.pin(move.before)  # again, as another kernel may have been installed since the plan
            if not journal.undoing:
                loader.boot_once(move.after)
        journal.phase, journal.boot_id = Phase.REBOOTING, self._boot_id
        return REBOOT

    def _confirm_kernel(self, move: KernelMove) -> None:
        """After a reboot."""
        journal = self._journal
        if self._runs_another_kernel():
            raise Refusal(
                f"Kernel {journal.goal_kernel} did not boot or did not stay up: the node runs {self._kernel}.",
                "Look for the cause on the node's console, or with `journalctl -b -1`.",
            )
        if move.switch_follows:
            self._tell_services("stop")
            self._require_idle("taken back")
            move.switch_follows = journal.reboots = False
            journal.enter(Phase.SWITCHING)

    def _reach_goal(self) -> str:
        session, journal, policy = self._session, self._journal, self._policy
        if journal.phase == Phase.REBOOTING and self._boot_id == journal.boot_id:
            raise Refusal("The node did not reboot.", "Read `journalctl -b` on the node to see why, then run again.")
        if journal.kernel and journal.phase != Phase.SWITCHING:
            self._confirm_kernel(journal.kernel)
        if journal.phase == Phase.SWITCHING:
            if journal.undoing:
                self._tell_services("stop")  # a reboot has started them again
                self._require_idle("taken back")
                if journal.reached:
                    take_in_later_changes(session.installer, journal)
                gpu_changes.give_up(session, journal)
            # Packages move only under the earlier kernel, for which the earlier driver is known to build.
            if self._runs_another_kernel() and (journal.goes_back or not journal.moves_packages):
                return self._reboot(switch_follows=journal.moves_packages)
            if journal.reloads and not (journal.undoing and switch.runs(self._machine, journal.goal)):
                switch.unload(session.installer, journal)
            switch.install(session, journal)
            version = str(journal.goal.driver[0])
            # A prebuilt driver has modules only for the new kernel.
            has_to_wait = self._runs_another_kernel() and not has_module(self._machine, self._kernel, version)
            loaded = not has_to_wait and switch.activate(session, journal)
            if not loaded or self._runs_another_kernel() or (journal.reboots and not journal.undoing):
                return self._reboot()
        elif switch.booted_another(self._machine, journal) or not switch.activate(session, journal):
            version = str(journal.goal.driver[0])
            raise Refusal(f"Driver {version} does not run after a reboot.", "Look for another module in the initramfs.")
        journal.enter(Phase.CHECKING)
        if journal.takes_gpus:
            self._tell_services("stop")  # MIG mode changes only on a GPU that nobody has open
        if journal.reloads:
            switch.bring_up(session.installer, journal, policy.accept)
        if not gpu_changes.put_on(session, journal, policy, self._boot_id):
            return self._reboot()
        with gpu_settings.open_for_work(session.ledger, gpu_changes.settings_in_force(journal)):
            summary = health.require_healthy(journal, session.installer.shell, policy, session.ledger.warnings)
            session.result["checks"] = summary
        forward, back = (ROLLED_BACK, UNCHANGED) if journal.is_rollback else (UPGRADED, ROLLED_BACK)
        journal.boot_id = self._boot_id
        return self._release(back if journal.undoing else forward)

    def _tell_services(self, verb: str, but: str = "") -> None:
        if units := [unit for unit in self._journal.baseline.services if unit != but]:
            self._session.installer.shell.require("systemctl", verb, *units)

    def _cancel(self) -> str:
        """Gives up where no package has moved yet."""
        journal = self._journal
        if journal.phase == Phase.DRAINING:
            if journal.baseline.modules:
                try:
                    switch.bring_up(self._session.installer, journal, self._policy.accept)
                except Refusal as failure:
                    return self._hold(health.Unhealthy(failure.cause, failure.fix))
            else:
                start_gpu_services(self._session.ledger, journal.baseline.units)
            if failures := health.failures_now(self._policy):
                return self._hold(health.unhealthy(*failures))
            return self._release(UNCHANGED)
        return RETURN if journal.phase == Phase.RETURNING else STAY

    def _finish(self) -> None:
        journal = self._journal
        if journal.phase != Phase.RETURNING:
            raise _out_of_order(journal.phase, "finish")
        if holders.SLURMD in journal.baseline.services:  # for a caller that is not our playbook
            self._session.installer.shell.run("systemctl", "start", holders.SLURMD)
        journal.phase, journal.owner = Phase.CLOSED, None
        if journal.outcome == UPGRADED and journal.previous:
            older, journal.previous = load_journal(journal.previous).stash, None
            journal.save()
            PackageCache(self._session.context.cache, older).prune(journal.stash)
