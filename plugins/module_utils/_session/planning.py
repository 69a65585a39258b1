"""Runs the planner for this host, with its real package index and with what an interrupted run left."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from .._errors import Refusal
from .._formats.install_record import DRIVER, Transaction
from .._options.parsing import AUTO
from .._options.requested_stack import RequestedCudnn, RequestedStack, RequestedToolkit, read_requested_stack
from .._options.tables.driver import read_driver_settings
from .._plan import requests
from .._plan.available import DriverKind
from .._plan.conflict import Unavailable
from .._plan.driver_requests import driver_versions
from .._plan.record import as_recorded, driver_is_half_done
from .._plan.stack import Stack, resolve
from .._probe.gpu.wsl import with_windows_gpus
from .._probe.kernel.kernels import read_module
from .._probe.machine import THIS_MACHINE
from .._probe.model import Driver, Host, Package
from .._system.accounts import as_reader
from .prefixes import located, with_prefixes
from .session import Session


@dataclass(frozen=True)
class IndexVersions:
    """The versions that the package index has."""

    session: Session
    installed: tuple[Package, ...] = ()  # on the host that is planned for
    certain: bool = True

    def driver_versions(self, kind: DriverKind) -> list[str]:
        index = self.session.installer.manager.index(kind.source)
        return driver_versions(index, self.session.system, kind, self.installed)

    def toolkit_versions(self) -> list[str]:
        return requests.toolkit_versions(self.session.installer.manager.index("nvidia"))

    def cudnn_versions(self, cuda_major: int) -> list[str]:
        return requests.cudnn_versions(self.session.installer.manager.index("nvidia"), cuda_major)


def read_request(session: Session, **options: Any) -> RequestedStack:
    """Also finds the requested prefixes on this host, and adds what they hold to `session.host`."""
    params = session.params
    options.update(assume_gpus=params["assume_gpus"], platform=params["platform"])
    requested = read_requested_stack(session.catalog, **options)
    session.requested = requested.with_placements(lambda place: located(place, params["conda_executable"]))
    if session.is_wsl2:
        session.host = with_windows_gpus(session.machine.within(60), session.host)
    session.host = with_prefixes(session, session.requested)
    return session.requested


def keep_installed_builds(session: Session) -> None:
    """Names in the request the framework builds that its environments have."""
    if any(wanted.environment for wanted in session.requested.frameworks):
        from .._plan.environments import with_installed_builds
        from .._probe.environments import Build, read_made

        def builds_in(path: str) -> tuple[Build, ...]:
            with as_reader(path):
                return made.builds if (made := read_made(THIS_MACHINE, path)) else ()

        session.requested = with_installed_builds(session.requested, builds_in)


def is_for_another_kernel(session: Session) -> bool:
    """Whether the driver is built for a kernel that does not run here, as in an image build."""
    kernel = session.params.get("kernel") and read_driver_settings(session.params).kernel
    return bool(kernel) and kernel != session.host.system.kernel


def plan_stack(session: Session, requested: RequestedStack) -> Stack:
    """Opens the package index only if something has to be installed."""
    entries: list[RequestedToolkit | RequestedCudnn] = [*requested.toolkits, *requested.all_cudnn]
    if requested.driver_src or any(entry.placement.src for entry in entries):
        from .src_versions import with_installers_read

        requested = with_installers_read(requested, session.params)
    host, requested = _host_to_plan_for(session, requested), _resumed(session, requested)

    stack = resolve(host, requested, session.catalog)
    if isinstance(stack.conflict, Unavailable) or stack.adds(requested.manage):
        may_replace = (requested.allow_replace or requested.take_over) and "driver" in requested.manage
        if session.privileged and may_replace and not (stack.driver and stack.driver.installed):
            session.installer.staged.shield_driver = False
        stack = resolve(host, requested, session.catalog, lambda: IndexVersions(session, host.packages))
    sources = session.sources
    if isinstance(stack.conflict, Unavailable) and not sources.upstreams.add_repository and not sources.bundle_address:
        raise Refusal(
            f"{stack.conflict.cause} Only the host's own repositories were asked.",
            "Enable a repository that has it, or set gpufleet_add_repository: true.",
        )
    if stack.conflict:
        raise stack.conflict
    session.ledger.warnings += stack.warnings
    session.stack, session.result["stack"] = stack, stack.as_dict()
    return stack


def _host_to_plan_for(session: Session, requested: RequestedStack) -> Host:
    """The host without what is half installed, and without a driver that is not its own."""
    record = session.ledger.record
    host = as_recorded(session.host, record)
    if is_for_another_kernel(session) and not host.driver.installed_version:
        return replace(host, driver=Driver())  # a loaded module is the build machine's
    by_runfile = requested.source == record.entry(DRIVER).wanted.source == "runfile"
    if by_runfile and record.unfinished(DRIVER) and host.driver.state != "ready":
        return replace(host, driver=Driver())  # until its module has loaded, nothing tells that the installer finished
    if host.driver.state == "ready" and "activate" in session.params:
        return replace(host, driver=_with_next_flavour(session, host.driver))
    return host


def _with_next_flavour(session: Session, driver: Driver) -> Driver:
    """A driver that waits for the boot is planned with the kernel modules on disk, and not with the loaded ones."""
    waits = read_driver_settings(session.params).waits_for_boot
    on_disk = read_module(session.machine, session.host.system.kernel or "") if waits else None
    return replace(driver, kernel_modules=on_disk.flavour) if on_disk and on_disk.flavour else driver


def _resumed(session: Session, requested: RequestedStack) -> RequestedStack:
    """After an interrupted replacement of the driver, the request goes on to the driver that was begun."""
    record = session.ledger.record
    entry = record.entry(DRIVER)
    if entry.pending.packages is not Transaction.REPLACE or not driver_is_half_done(session.host.driver, record):
        return requested
    wanted = entry.wanted
    if requested.driver == AUTO:
        requested = replace(
            requested, driver=str(wanted.version), kernel_modules=str(wanted.kernel_modules), source=str(wanted.source)
        )
    if requested.driver == wanted.version:  # half a driver does not tell its shape
        requested = replace(requested, compute_only=wanted.compute_only, prebuilt=wanted.prebuilt)
    return requested


def explain(session: Session, component: str, version: str, reason: str) -> None:
    """Corrects the plan's reasons where a source led elsewhere. `version` is the one that was planned."""
    if stack := session.stack:
        reasons = [reason if stack.expectations.get(old) == (component, version) else old for old in stack.reasons]
        stack.reasons[:] = reasons if reason in reasons else [*reasons, reason]
        session.result["stack"] = stack.as_dict()
