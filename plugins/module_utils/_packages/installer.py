"""The packages that a host has, and what a request would change. transactions.py and removal.py make the change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from .._catalog.kernel_names import EXTRA_MODULES
from .._catalog.systems import APT, DNF, NO_MANAGER
from .._errors import Refusal
from .._plan.transaction import Change, Request, Rules, check_transaction
from .._probe.model import Host, Package
from .._probe.packages import read_packages
from .._system.ledger import Ledger, Setting
from .manager import Manager
from .staged import StagedRepositories


@dataclass(frozen=True)
class Planned:
    """A transaction, for an upgrade to run later what its dry run has predicted."""

    request: Request
    changes: list[Change]
    settings: list[Setting]  # what the package manager and the packages' scripts must find


def _apt(staged: StagedRepositories) -> Manager:
    if staged.bundle:
        from .apt.bundle import BundleApt

        return BundleApt(staged, staged.bundle)
    from .apt.manager import Apt

    return Apt(staged)


def _dnf(staged: StagedRepositories) -> Manager:
    if staged.bundle:
        from .dnf.bundle import BundleDnf

        return BundleDnf(staged, staged.bundle)
    from .dnf.manager import Dnf

    return Dnf(staged)


def _none(staged: StagedRepositories) -> Manager:
    from .no_packages import NoPackages

    return cast(Manager, NoPackages())  # all that it lacks comes after `index`


def manager_for(staged: StagedRepositories) -> Manager:
    """A host imports only the one that it uses."""
    return {APT: _apt, DNF: _dnf, NO_MANAGER: _none}[staged.system.package_manager](staged)


def require_database(packages: Sequence[Package]) -> None:
    if not packages:
        fix = "Repair it until `dpkg-query -W` or `rpm -qa` works, then run again."
        raise Refusal("The package database cannot be read.", fix)


class Installer:
    def __init__(
        self,
        host: Host,
        staged: StagedRepositories,
        ledger: Ledger,
        new_manager: Callable[[StagedRepositories], Manager] = manager_for,
    ) -> None:
        self.host = host
        self.system = staged.system
        self.staged = staged
        self.ledger = ledger
        self.machine = ledger.machine
        self.shell = ledger.shell
        self.manager = new_manager(staged)
        self._new_manager = new_manager
        self.packages: Sequence[Package] = host.packages  # in a dry run, as they would be by now
        self.downloads: dict[str, int] = {}  # what a dry run would fetch
        self.planned: list[Planned] = []
        self.drains_first = False  # a dry run for later, when the jobs that have the GPUs open have ended
        self.coming_kernel: str | None = None  # the one that an upgrade moves to
        self.may_repair = True  # not on a drained node, which asks no repository
        self.interrupted = set(filter(ledger.record.unfinished, ledger.record.in_use))  # by an earlier run
        self.follows_a_failure = bool(self.interrupted)
        self.released: set[str] = set()  # holds; after a dry run the package manager still has them
        self.gone: set[str] = set()  # removed by a dry run, so the package manager still sees them

    def unstage(self) -> None:
        """Forgets the staged repositories, and the index that came from them."""
        self.staged.close()
        self.staged.files.clear()
        self.staged.local = None
        self.manager = self._new_manager(self.staged)

    @property
    def names(self) -> set[str]:
        return {package.name for package in self.packages}

    def read_again(self) -> None:
        self.packages = read_packages(self.machine, self.host.system) or ()

    def simulate(self, request: Request, rules: Rules) -> list[Change]:
        from .package_folders import require_roots_folders

        changes = [row for row in self.manager.simulate(request) if row.new or row.name not in self.gone]
        held = frozenset(self.manager.held() - self.ledger.record.holds)
        command = self.system.package_manager.command
        parts = frozenset(filter(EXTRA_MODULES.fullmatch, request.install))
        check_transaction(changes, replace(rules, held_by_others=held, package_manager=command, kernel_parts=parts))
        require_roots_folders(self.machine, [change.name for change in changes], self.names, self.system.uses_rpm)
        return changes
