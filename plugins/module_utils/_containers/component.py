"""The container toolkit, as the workflows see it. Most hosts have none, so its installer is imported only on use."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING

from .._options.parsing import AUTO, read_switch
from .._options.requested_stack import read_requested_stack
from .._options.tables.container_toolkit import (
    PACKAGES,
    RequestedContainers,
    read_container_version,
    read_requested_containers,
)
from .._plan.hardware import find_targets
from .._plan.stack import Stack
from .._session.component import AddOnComponent, Plan, Step, step_if_pending
from .._session.installers import run_removal
from .._session.session import Session
from .._version import upstream

if TYPE_CHECKING:
    from .._session.bundling import BundleContents, BundleRequest

_SWITCH = "gpufleet_container_toolkit"


class ContainerToolkitComponent(AddOnComponent):
    name = "container"

    def provision(self, session: Session) -> None:
        requested, state = read_requested_containers(session.params), session.params["state"]
        session.result["skipped_because"] = _why_not_here(session, requested) if state == "present" else None
        _converge(session, requested, state)

    def plan(self, session: Session, plan: Plan) -> list[Step]:
        options = self.options(session.params)
        requested = read_requested_containers(options)
        if not _why_not_here(session, requested):
            plan.skipped_because = None
        work = partial(_converge, session, requested, options["state"])
        summary = f"the toolkit is {'set up' if options['state'] == 'present' else 'removed'}"
        return step_if_pending(session, work, **self.step(session, summary, version=requested.version))

    def bundle(self, contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
        from .install import choose_packages

        version = read_container_version(request.variables.get("nvidia_container_toolkit_version"))
        if version != AUTO or read_switch(_SWITCH, request.variables.get(_SWITCH)):
            build, packages = choose_packages(contents.collector, version)
            contents.gather(packages)
            contents.stacks.add(f"container toolkit {upstream(build)}")

    def prepare_uninstall(self, session: Session, theirs: Collection[str]) -> None:
        from .install import TOOLKIT, detach_engines

        packages_go = any(name in theirs for name in PACKAGES) or bool(session.ledger.record.entry(TOOLKIT).roots)
        detach_engines(session.ledger, session.params["allow_restart"], packages_go)

    def uninstall(self, session: Session, theirs: Collection[str]) -> None:
        from .install import remove_detached

        remove_detached(session.installer)


def _converge(session: Session, requested: RequestedContainers, state: str) -> None:
    from .install import ensure_container_toolkit, remove_container_toolkit

    session.result["restart_required"] = []
    if state == "absent":
        run_removal(session, AUTO, lambda: remove_container_toolkit(session.installer, requested.allow_restart))
    elif not _why_not_here(session, requested):
        session.result["restart_required"] = ensure_container_toolkit(session, requested)


def _why_not_here(session: Session, requested: RequestedContainers) -> str | None:
    shared = {name: session.params[name] for name in ("assume_gpus", "platform")}
    host, general = session.host, read_requested_stack(session.catalog, **shared)
    platform = host.system.platform if general.platform == AUTO else general.platform
    if platform == "jetson":
        return "A Jetson gets its container toolkit from JetPack."
    has_gpus = find_targets(host, general.assume_gpus, session.catalog, []) or session.machine.exists("/dev/dxg")
    return None if has_gpus or requested.version != AUTO else "No NVIDIA GPU."
