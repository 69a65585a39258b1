"""One module run: read the host, decide, change it, and report."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from .._catalog.packages import follows_driver_version
from .._catalog.systems import OperatingSystem, find_system
from .._download.network import proxy_environment, trusted_certificates
from .._download.site import Site, default_cache
from .._errors import Refusal
from .._options.driver_settings import read_driver_settings
from .._options.parsing import AUTO, NONE
from .._options.placement import ANYHOW, Placement
from .._options.requested_stack import (
    RequestedCudnn,
    RequestedStack,
    RequestedToolkit,
    read_catalog,
    read_requested_stack,
)
from .._options.upstreams import read_upstreams
from .._packages.installer import Installer
from .._packages.manager import Stage
from .._plan import requests
from .._plan.conflict import Unavailable
from .._plan.cudnn_choice import refuse_unfit
from .._plan.driver_requests import driver_versions
from .._plan.hardware import find_targets
from .._plan.offer import DriverKind
from .._plan.record import DRIVER, as_recorded, driver_is_half_done
from .._plan.stack import Stack, resolve, supported_system
from .._prefix import tree
from .._probe.host import read_host
from .._probe.machine import Machine
from .._probe.model import Driver, Package
from .._probe.recorded import RECORD_PATH
from .._probe.wsl import with_windows_gpus
from .._secrets import shown_name, without_login
from .._system.accounts import require_trusted
from .._system.ledger import Ledger
from .._system.locks import take_run_lock
from .._system.shell import Shell
from .prefixes import located, with_prefixes

if TYPE_CHECKING:
    from .._download.bundle import Bundle

T = TypeVar("T")

MAX_RETRIES = 10
MAX_LOCK_TIMEOUT = 86400
MAX_INDEX_AGE = 3600
CUDNN_IN = "cudnn-in-"  # before a home, the name of its cuDNN in the host's record
INSTALLER = "installer"  # in such an entry or a toolkit's: how this host signs the records in prefixes


@dataclass(frozen=True)
class IndexOffer:
    session: Session
    installed: tuple[Package, ...] = ()  # on the host that is planned for
    certain: bool = True

    @property
    def installer(self) -> Installer:
        return self.session.installer

    def driver_versions(self, kind: DriverKind) -> list[str]:
        index = self.installer.manager.index(kind.source)
        return driver_versions(index, self.installer.stage.system.family, kind, self.installed)

    def toolkit_versions(self) -> list[str]:
        return requests.toolkit_versions(self.installer.manager.index("nvidia"))

    def cudnn_versions(self, cuda_major: int) -> list[str]:
        return requests.cudnn_versions(self.installer.manager.index("nvidia"), cuda_major)


class Session:
    def __init__(self, module: Any, dry: bool) -> None:
        params = self.params = module.params
        for name, limit in (("retries", MAX_RETRIES), ("lock_timeout", MAX_LOCK_TIMEOUT)):
            if not 0 <= params[name] <= limit:
                raise Refusal(f"gpufleet_{name} cannot be {params[name]}.", f"Give 0 to {limit}.")
        self.catalog = read_catalog(params["catalog"])
        self._upstreams = read_upstreams(params["mirror"], params["repo_key_fingerprint"], params["add_repository"])
        self._shell = Shell(module, params["retries"], params["lock_timeout"])
        self._address, self._check_mode = None, module.check_mode
        if params["bundle"]:
            from .._download.bundle import read_address

            self._address = read_address(params["bundle"])
        self.bundle: Bundle | None = None  # there once the site is
        self._temporary = ExitStack()
        os.environ.update(proxy_environment(params["proxy"], params["no_proxy"]))
        os.umask(0o022)
        if not dry and os.geteuid() == 0:
            take_run_lock(params["lock_timeout"])
        for stored in Machine().glob(f"{os.path.dirname(RECORD_PATH)}/*.json"):  # they name what root deletes
            require_trusted(stored)
        self.ledger = Ledger(dry)
        self.host = read_host(Machine())
        self.user = os.geteuid()
        self.privileged = self.user == 0
        self.installers: list[Installer] = []
        self.lacks_a_src = False  # a dry run has met one that is not on the host yet
        self._requested, self._driver_placement = RequestedStack(), ANYHOW
        self._stack: Stack | None = None
        self.result: dict[str, Any] = {}  # returned on failure too

    @property
    def kernel(self) -> str | None:
        return read_driver_settings(self.params).kernel if self.params.get("kernel") else None

    @property
    def modulefiles(self) -> str | None:
        directory = self.params.get("modulefiles")
        if directory and not os.path.isabs(directory):
            raise Refusal(f"The directory for modulefiles, {directory}, is not absolute.", "Give its whole path.")
        return os.path.normpath(directory) if directory else None

    @cached_property
    def system(self) -> OperatingSystem:
        return supported_system(self.host.system)

    @cached_property
    def site(self) -> Site:
        params, ledger = self.params, self.ledger
        site = Site(
            dry=ledger.dry,
            nvidia=self._upstreams.base("nvidia"),
            architecture=str(self.host.system.architecture),
            cache=params["cache_dir"] or default_cache(),
            ca_path=self._ca_file(),
            retries=params["retries"],
            lock_timeout=params["lock_timeout"],
            changes=ledger.changes,
            warnings=ledger.warnings,
            takes_notes=not self._check_mode and (not ledger.dry or bool(params.get("keep_index"))),
            installer=self._installer_name(),
        )
        if self._address:
            from .._download.bundle import Bundle
            from .._formats.bundle_manifest import system_name

            site.supply = self.bundle = Bundle(self._address, site, system_name(self.host.system), self._check_mode)
            self._temporary.callback(self.bundle.close)
        return site

    def _installer_name(self) -> str:
        """It outlasts a new host name, as on a machine that is cloned from an image."""
        entries = self.ledger.record.in_use.values() if self.privileged else ()
        names = (entry.wanted[INSTALLER] for entry in entries if INSTALLER in entry.wanted)
        return next(names, f"{self.user}@{os.uname().nodename}")

    def _ca_file(self) -> str | None:
        path: str = self.params["ca_path"] or ""
        if not os.path.isfile(path):  # refused by the download that needs it
            return path or None
        file = self._temporary.enter_context(tempfile.NamedTemporaryFile(prefix="gpufleet-", suffix=".pem"))  # noqa: SIM115
        file.write(trusted_certificates(path))
        file.flush()
        os.fchmod(file.fileno(), 0o644)  # for work that is done as the owner of a tree
        return file.name

    @cached_property
    def installer(self) -> Installer:
        installer = self._new_installer()
        age = time.time() - (self.params.get("index_read_at") or 0)
        installer.stage.index_is_fresh = 0 <= age <= MAX_INDEX_AGE and not self.bundle
        return installer

    def keep_index(self) -> int | None:
        """For the modules that follow a plan, as their index_read_at."""
        if self._check_mode or self.bundle or "installer" not in self.__dict__:
            return None
        return int(time.time()) if self.installer.manager.keep_index() else None

    def _new_installer(self) -> Installer:
        if not self.privileged:
            raise Refusal("Managing packages needs root.", "Set become: true, or give a prefix that this user owns.")
        if not self.host.packages:
            raise Refusal(
                "The package database cannot be read.",
                "Repair it until `dpkg-query -W` or `rpm -qa` works, then run again.",
            )
        from_elsewhere = self.ledger.record.entry(DRIVER).wanted.get("source") != "nvidia" and any(
            follows_driver_version(package.name, package.version) for package in self.host.packages
        )
        architecture = self.site.architecture
        stage = Stage(self._shell, self.system, architecture, self._upstreams, self.ledger.warnings, from_elsewhere)
        stage.ca_path, stage.bundle = self.params["ca_path"] or None, self.bundle
        self.installers.append(Installer(self.host, stage, self.ledger))
        return self.installers[-1]

    def read_again(self) -> None:
        """After changes that no installer of this session knows of."""
        self.host = read_host(Machine())
        self.installer = self._new_installer()

    def installer_for(self, placement: Placement) -> Installer | None:
        """One that sees a local-repository installer, if that is the src. None where a dry run has not got the file."""
        if placement.src is None:
            return self.installer
        from .._download.download import announce_downloads, as_download, obtain

        if self.ledger.dry and ("://" in placement.src or not placement.remote_src):
            if "://" in placement.src and not placement.checksum:
                raise Refusal("A URL as src needs a checksum.", "Give checksum: sha256:... beside it.")
            if download := as_download(placement.src, placement.checksum):
                announce_downloads(self.site, [download])
            self.lacks_a_src = True
            self.ledger.changes.append(f"install from {shown_name(placement.src)}")
            return None
        from .._packages.local_repository import use_local_repository

        installer = self._new_installer()
        installer.packages, installer.drains_first = self.installer.packages, self.installer.drains_first
        use_local_repository(installer, obtain(self.site, placement.src, placement.checksum))
        return installer

    @property
    def download_bytes(self) -> int:
        sizes = [*(installer.downloads for installer in self.installers), self.site.downloads]
        return sum(size for downloads in sizes for size in downloads.values())

    def confirm_packages(self) -> None:
        """After a dry run. Only in the repositories that we add, since the logins of others are apt's and dnf's."""
        urls = {without_login(url) for installer in self.installers for url in installer.stage.package_urls}
        for installer in self.installers:
            installer.stage.package_urls.clear()
        # One mirror may serve several, each with a login of its own.
        folders = {"nvidia": "compute", "container": "libnvidia-container", "epel": "pub/epel", "vault": "vault"}
        bases = [self._upstreams.base(name).below(folder) for name, folder in folders.items()]
        ours = {url: base for url in sorted(urls) for base in bases if url.startswith(f"{base.url}/")}
        if ours and self._upstreams.add_repository and not self._address:
            from .._download.confirm import require_listed

            locations = [replace(base, url=url) for url, base in ours.items()]
            require_listed(self.site, locations, "Synchronise the mirror (gpufleet_mirror), then run again.")

    @property
    def recorded_toolkits(self) -> dict[str, str]:
        """Their versions by home, wherever that is. Only root keeps this record."""
        entries = (
            (name, entry.wanted) for name, entry in self.ledger.record.in_use.items() if name.startswith("cuda-")
        )
        homes = {wanted.get("home", f"/usr/local/{name}"): wanted["version"] for name, wanted in entries if wanted}
        return homes if self.privileged else {}

    @property
    def recorded_cudnn(self) -> list[str]:
        """The homes into which we put one."""
        names = self.ledger.record.in_use if self.privileged else ()
        return [name.removeprefix(CUDNN_IN) for name in names if name.startswith(CUDNN_IN)]

    def explain(self, reason: str, outdated: str) -> None:
        """Where the sources lead elsewhere than the planner expected. It replaces the reasons that hold `outdated`."""
        if self._stack:
            reasons = [reason if outdated in earlier else earlier for earlier in self._stack.reasons]
            self._stack.reasons[:] = reasons if reason in reasons else [*reasons, reason]
            self.result["stack"] = self._stack.as_dict()

    def refuse_unfit_cudnn(self, version: str, cuda_major: int | None, toolkit_major: int | None) -> None:
        targets = find_targets(self.host, self._requested.assume_gpus, self.catalog, [])
        refuse_unfit(self.catalog, targets, version, cuda_major, toolkit_major)

    def requested(self, **options: Any) -> RequestedStack:
        """With its prefixes found on this host, which is then read there too."""
        requested = read_requested_stack(
            self.catalog, assume_gpus=self.params["assume_gpus"], platform=self.params["platform"], **options
        )
        requested = requested.with_components(
            self.params.get("toolkit_components"), self.params.get("cudnn_components")
        )
        self._requested = requested = requested.with_placements(
            lambda place: located(place, self.params["conda_executable"])
        )
        self._driver_placement = options.get("driver_placement", ANYHOW)
        if "wsl2" in (self.host.system.platform, requested.platform):
            self.host = with_windows_gpus(Machine(timeout=60), self.host)
        self.host = with_prefixes(self.host, requested, self._restore)
        return requested

    def _restore(self, home: str) -> None:
        if not self.ledger.dry and (self.privileged or os.access(home, os.W_OK)):
            with tree.staging(self.site, home, 0):  # waits for another host, or restores what a kill left
                pass

    def plan(self, requested: RequestedStack) -> Stack:
        """Opens the package index only if something has to be installed."""
        entries: list[RequestedToolkit | RequestedCudnn] = [*requested.toolkits, *requested.all_cudnn]
        if requested.driver_src or any(entry.placement.src for entry in entries):
            from .sources import with_installers_read

            requested = with_installers_read(requested, self._driver_placement)
        record = self.ledger.record
        host = as_recorded(self.host, record)
        if self.kernel not in (None, host.system.kernel) and not host.driver.installed_version:
            host = replace(host, driver=Driver())  # in an image build, a loaded module is the build machine's
        entry = record.entry(DRIVER)
        if requested.source == entry.wanted.get("source") == "runfile" and record.unfinished(DRIVER):
            # Until its module has loaded, nothing tells whether the installer came to its end.
            host = host if host.driver.state == "ready" else replace(host, driver=Driver())
        resumes = entry.pending.get("packages") == "replace" and driver_is_half_done(self.host.driver, record)
        if resumes and requested.driver == AUTO:
            wanted = entry.wanted
            requested = replace(
                requested, driver=wanted["version"], kernel_modules=wanted["kernel_modules"], source=wanted["source"]
            )
        if resumes and requested.driver == entry.wanted["version"]:  # half a driver does not tell its shape
            requested = replace(
                requested, compute_only="compute_only" in entry.wanted, prebuilt="prebuilt" in entry.wanted
            )

        stack = resolve(host, requested, self.catalog)
        if isinstance(stack.conflict, Unavailable) or stack.adds(requested.manage):
            if (
                self.privileged
                and (requested.allow_replace or requested.take_over)
                and "driver" in requested.manage
                and not (stack.driver and stack.driver.installed)
            ):
                self.installer.stage.shield_driver = False
            stack = resolve(host, requested, self.catalog, lambda: IndexOffer(self, host.packages))
        if isinstance(stack.conflict, Unavailable) and not self._upstreams.add_repository and not self._address:
            raise Refusal(
                f"{stack.conflict.cause} Only the host's own repositories were asked.",
                "Enable a repository that has it, or set gpufleet_add_repository: true.",
            )
        if stack.conflict:
            raise stack.conflict
        self.ledger.warnings += stack.warnings
        self._stack, self.result["stack"] = stack, stack.as_dict()
        return stack

    def remove(self, version: str, removal: Callable[[], T]) -> T | None:
        """A system that we do not support has nothing of ours to remove."""
        if version == NONE or not find_system(self.host.system.distribution, self.host.system.release):
            return None
        outcome = removal()
        if self.privileged:
            self.installer.remove_repositories()
        return outcome

    def close(self) -> None:
        for installer in self.installers:
            installer.stage.close()
        self._temporary.close()
