"""What one run of a module knows and has opened. The other files of this folder work on it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._catalog.packages import follows_driver_version
from .._catalog.systems import OperatingSystem
from .._download.context import RunContext
from .._download.network import proxy_environment
from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._options.requested_stack import RequestedStack, read_catalog
from .._packages.installer import Installer, manager_for, require_database
from .._packages.manager import Manager
from .._packages.staged import StagedRepositories
from .._plan.stack import Stack, supported_system
from .._probe.host import read_host
from .._probe.machine import Machine
from .._probe.recorded import RECORD_PATH
from .._system.accounts import require_trusted
from .._system.ledger import Ledger
from .._system.locks import take_run_lock
from .._system.shell import Shell
from .sources import Sources

if TYPE_CHECKING:
    from .._formats.lockfile import LockedStack

ManagerFactory = Callable[[StagedRepositories], Manager]
MAX_INDEX_AGE = 3600
_LIMITS = {"retries": 10, "lock_timeout": 86400}


class Session:
    def __init__(
        self, module: Any, machine: Machine, shell: Shell, dry: bool, new_manager: ManagerFactory = manager_for
    ) -> None:
        params = self.params = module.params
        self.catalog = read_catalog(params["catalog"])
        self.sources = Sources(params, module.check_mode)
        _prepare_process(machine, params, dry)
        self.machine, self._new_manager = machine, new_manager
        self.ledger = Ledger(machine, shell, dry)
        self.host = read_host(self.machine)
        self.user = os.geteuid()
        self.privileged = self.user == 0
        self.installers: list[Installer] = []
        self.requested = RequestedStack()  # set by read_request
        self.locked: LockedStack | None = None  # this host's entry, set by apply_lock
        self.stack: Stack | None = None  # set by plan_stack
        self.result: dict[str, Any] = {}  # returned on failure too

    @property
    def is_wsl2(self) -> bool:
        return "wsl2" in (self.host.system.platform, self.requested.platform)

    @cached_property
    def system(self) -> OperatingSystem:
        return supported_system(self.host.system)

    @cached_property
    def context(self) -> RunContext:
        """For downloads, and for installs into a prefix."""
        # The stored name outlasts a new host name, as on a machine that is cloned from an image.
        entries = self.ledger.record.in_use.values() if self.privileged else ()
        names = (entry.wanted.installer for entry in entries if entry.wanted.installer)
        return self.sources.open(self.host.system, self.ledger, next(names, f"{self.user}@{os.uname().nodename}"))

    @cached_property
    def installer(self) -> Installer:
        """For packages."""
        installer = self.new_installer()
        age = time.time() - (self.params.get("index_read_at") or 0)
        installer.staged.index_is_fresh = 0 <= age <= MAX_INDEX_AGE and not self.sources.bundle
        return installer

    def new_installer(self) -> Installer:
        if not self.privileged:
            raise Refusal("Managing packages needs root.", "Set become: true, or give a prefix that this user owns.")
        if self.system.has_packages:
            require_database(self.host.packages)
        from_elsewhere = self.ledger.record.entry(DRIVER).wanted.source != "nvidia" and any(
            follows_driver_version(package.name, package.version) for package in self.host.packages
        )
        ledger, upstreams = self.ledger, self.sources.upstreams
        architecture = self.context.architecture  # this opens the bundle
        staged = StagedRepositories(
            self.machine, ledger.shell, self.system, architecture, upstreams, ledger.warnings, from_elsewhere
        )
        staged.ca_path, staged.bundle = self.params["ca_path"] or None, self.sources.bundle
        self.installers.append(Installer(self.host, staged, self.ledger, self._new_manager))
        return self.installers[-1]

    def read_again(self) -> None:
        """Reads the host after changes that no installer of this session knows of."""
        self.host = read_host(self.machine)
        self.installer = self.new_installer()

    def close(self) -> None:
        for installer in self.installers:
            installer.staged.close()
        self.sources.close()


def _prepare_process(machine: Machine, params: Mapping[str, Any], dry: bool) -> None:
    for name, limit in _LIMITS.items():
        if not 0 <= params[name] <= limit:
            raise Refusal(f"gpufleet_{name} cannot be {params[name]}.", f"Give 0 to {limit}.")
    os.environ.update(proxy_environment(params["proxy"], params["no_proxy"]))
    os.umask(0o022)
    if not dry and os.geteuid() == 0:
        take_run_lock(machine, params["lock_timeout"])
    for stored in machine.glob(f"{os.path.dirname(RECORD_PATH)}/*.json"):  # they name what root deletes
        require_trusted(machine.path(stored))
