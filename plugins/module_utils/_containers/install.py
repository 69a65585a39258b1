"""Brings NVIDIA's Container Toolkit to present or absent."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from .._errors import Refusal
from .._formats.install_record import SHARED, Pending, Wanted
from .._options.parsing import AUTO
from .._options.tables.container_toolkit import PACKAGES, RequestedContainers
from .._packages.apt.files import CONTAINER_KEYRING
from .._packages.holds import release_holds, with_hold_plugin
from .._packages.installer import Installer
from .._packages.manager import Manager
from .._packages.removal import plan_removal, remove_packages
from .._packages.repositories import drop_repository_files
from .._packages.transactions import finish_install, hold_packages, install_packages
from .._plan.stack import require_packages
from .._plan.transaction import Request, Rules
from .._probe.cdi import gpu_specs
from .._probe.damage.package_files import CONTAINER
from .._session.repair import repair_packages
from .._session.session import Session
from .._system.ledger import Ledger
from .._version import numbers, starts_with, upstream
from . import engines
from .cdi import ensure_cdi, remove_generated
from .cdi_boot import CDI
from .configs import Edit, component, containerd_edit, docker_edit, refuse_other_engines

TOOLKIT = "container-toolkit"  # in the host's record
_PROGRAMS = {"docker": "dockerd", "containerd": "containerd", "podman": "podman"}
_ALLOW = "set nvidia_container_toolkit_allow_restart: true"


def ensure_container_toolkit(session: Session, requested: RequestedContainers) -> list[str]:
    """Returns the engines that still need a restart."""
    require_packages(session.host.system, "the container toolkit")
    installer, ledger = session.installer, session.ledger
    runtimes = {*requested.runtimes, *_installed(ledger, requested.if_installed)}
    edits = _edits(ledger, requested, runtimes)  # any refusal comes before the packages
    if _ensure_packages(installer, requested, runtimes):
        edits = _edits(ledger, requested, runtimes)
    owed = []
    for edit in edits:
        had = ledger.record.entry(component(edit.engine)).wanted
        old = engines.apply_edit(ledger, edit)
        if not engines.owes_restart(ledger, edit.engine):
            continue
        if requested.allow_restart:
            engines.restart(ledger, edit, old, had)
        else:
            owed.append(edit.engine)
            ledger.warnings.append(
                f"{edit.engine} needs a restart to take up the container toolkit's settings."
                f" Run `systemctl restart {edit.engine}` when its containers may stop, or {_ALLOW}."
            )
    if "podman" in runtimes or gpu_specs(session.machine):
        ensure_cdi(installer)
    repair_packages(session, CONTAINER)
    return owed


def _installed(ledger: Ledger, names: Iterable[str]) -> list[str]:
    return [name for name in names if ledger.machine.find_program(_PROGRAMS[name])]


def _edits(ledger: Ledger, requested: RequestedContainers, runtimes: set[str]) -> list[Edit]:
    """An engine that is no longer wanted loses what we added."""
    known = [name for name in engines.ENGINES if name in runtimes or component(name) in ledger.record.in_use]
    return [_edit(ledger, name, requested, name in runtimes) for name in known]


def _edit(ledger: Ledger, engine: str, requested: RequestedContainers, wanted: bool) -> Edit:
    if engine == "docker":
        return docker_edit(ledger, wanted, requested.as_default)
    return containerd_edit(ledger, wanted, requested.as_default, named=engine in requested.runtimes)


def _ensure_packages(installer: Installer, requested: RequestedContainers, runtimes: set[str]) -> bool:
    record = installer.ledger.record
    have = {row.name: upstream(row.version) for row in installer.packages if row.name in PACKAGES and row.configured}
    fits = PACKAGES[0] in have and (requested.version == AUTO or starts_with(have[PACKAGES[0]], requested.version))
    installs = not fits or record.unfinished(TOOLKIT)
    if installs:
        # NVIDIA's packages reload systemd, which can take the GPUs from running containers.
        if have and not requested.allow_restart and (users := engines.gpu_containers(installer.machine)):
            raise Refusal(
                f"Changing the container toolkit may take the GPUs from {users}.", f"Drain the node first, or {_ALLOW}."
            )
        begun = record.entry(TOOLKIT).wanted.version if record.unfinished(TOOLKIT) else None
        kept = begun or have.get(PACKAGES[1], AUTO)
        build, request = choose_packages(installer.manager, kept if requested.version == AUTO else requested.version)
        request = replace(request, moves_held=bool(have))
        request = request if requested.version == AUTO else with_hold_plugin(installer, request)
        changes = installer.simulate(request, Rules(f"Installing container toolkit {upstream(build)}"))

        def note_restart() -> None:
            if PACKAGES[0] not in have and "docker" in runtimes:  # it looks for the hook of --gpus as it starts
                engines.owe_restart(installer.ledger, "docker")

        wanted = Wanted(version=upstream(build))
        install_packages(installer, TOOLKIT, request, changes, wanted=wanted, roots=PACKAGES[:1], before=note_restart)
        finish_install(installer, TOOLKIT)
    if requested.version == AUTO:
        release_holds(installer, TOOLKIT)  # so that security updates arrive
    else:
        hold_packages(installer, TOOLKIT, installer.names.intersection(PACKAGES))
    return installs


def choose_packages(manager: Manager, version: str) -> tuple[str, Request]:
    """The newest build of that version, and the request for its packages."""
    index = manager.index("container")
    builds = set.intersection(*({row.version for row in index if row.name == name} for name in PACKAGES))
    offered = sorted((build for build in builds if "~" not in build), key=numbers, reverse=True)
    if found := [build for build in offered if version == AUTO or starts_with(upstream(build), version)]:
        versions = dict.fromkeys(PACKAGES, found[0])
        return found[0], Request(versions, pins=versions, source="container")
    if not offered:
        raise Refusal(
            "No repository has the container toolkit.",
            "Check the container entry of gpufleet_mirror, or set gpufleet_add_repository: true.",
        )
    raise Refusal(
        f"The repository has no container toolkit {version}.",
        f"Set nvidia_container_toolkit_version to one of {', '.join(map(upstream, offered[:5]))}.",
    )


def detach_engines(ledger: Ledger, allow_restart: bool, packages_go: bool) -> None:
    """Takes the runtime out of the engines, before its program goes."""
    if packages_go:
        refuse_other_engines(ledger.machine)
    installed = _installed(ledger, engines.ENGINES) if packages_go else []
    known = [name for name in engines.ENGINES if name in installed or component(name) in ledger.record.in_use]
    edits = [_edit(ledger, name, RequestedContainers(), wanted=False) for name in known]
    dependent = [edit.engine for edit in edits if packages_go and engines.runs_by_nvidia(ledger, edit)]
    if packages_go and (users := engines.gpu_containers(ledger.machine)):
        raise Refusal(f"The container toolkit cannot be removed while it runs {users}.", "Drain the node first.")
    for edit in edits:
        if packages_go and edit.stays_default:
            raise Refusal(
                f"Someone made nvidia the default runtime of {edit.engine}, which would then start no container.",
                f"Take that out of {edit.path}, restart {edit.engine}, and run again.",
            )
        if edit.engine in dependent and not allow_restart:
            raise Refusal(
                f"{edit.engine} runs with nvidia as its default runtime, and would start no container without it.",
                f"Stop {edit.engine} first, or {_ALLOW}.",
            )
    for edit in edits:
        entry = ledger.record.entry(component(edit.engine))
        had = entry.wanted
        old = engines.apply_edit(ledger, replace(edit, ours=Wanted()))
        if edit.engine in dependent:
            engines.restart(ledger, edit, old, had)
        entry.pending = Pending()  # a runtime that is only listed does no harm


def remove_container_toolkit(installer: Installer, allow_restart: bool) -> None:
    if TOOLKIT in installer.ledger.record.in_use:
        plan_removal(installer, TOOLKIT)  # it may refuse
    detach_engines(installer.ledger, allow_restart, packages_go=bool(installer.ledger.record.entry(TOOLKIT).roots))
    remove_detached(installer)


def remove_detached(installer: Installer) -> None:
    ledger, record = installer.ledger, installer.ledger.record
    ours = bool(record.entry(TOOLKIT).roots)
    if not ours and PACKAGES[0] in installer.names:
        ledger.leave_alone("The container toolkit")
    if ours:
        remove_generated(ledger)
    ledger.drop_all(CDI)
    if TOOLKIT in record.in_use:
        remove_packages(installer, TOOLKIT, *plan_removal(installer, TOOLKIT))
        shared = record.entry(SHARED).files
        repository = [path for path in shared if path == CONTAINER_KEYRING or "gpufleet-container" in path]
        drop_repository_files(ledger, repository)
    if ours:
        ledger.remove_if_empty("/etc/nvidia-container-runtime")  # rpm may leave it behind, empty
