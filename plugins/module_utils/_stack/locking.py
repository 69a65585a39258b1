"""A host's part in a lockfile: it tells its exact stack, and checks that the locked files are still the same."""

from __future__ import annotations

import hashlib
from dataclasses import replace

from .._catalog.packages import cudnn_runtime
from .._catalog.runfiles import find_runfile
from .._errors import Refusal
from .._formats.lockfile import LockedStack, LockedToolkit, Release
from .._options.parsing import AUTO
from .._options.requested_stack import RequestedStack
from .._options.tables.container_toolkit import PACKAGES, read_container_version
from .._options.tables.driver import read_driver_settings
from .._plan.available import newest_match
from .._plan.cudnn_choice import CudnnChoice
from .._plan.driver_choice import DriverChoice
from .._plan.locked import (
    LOCK_AGAIN,
    container_version,
    driver_checksum,
    find_locked,
    is_served,
    kind_of,
    locked_frameworks,
    with_locked,
)
from .._plan.stack import Stack
from .._plan.toolkit_choice import ToolkitChoice
from .._session.planning import plan_stack
from .._session.session import Session
from .._version import agree, numbers, upstream
from .components import COMPONENTS


def apply_lock(session: Session) -> None:
    """Names the locked versions in the session's request, and in the options of the container toolkit."""
    arguments = session.host, session.requested, session.catalog, session.params["locked"]
    locked = session.locked = find_locked(*arguments)
    session.requested = with_locked(*arguments)
    if not locked or not session.params["locked"]["file"]:
        return
    placement = read_driver_settings(session.params).placement
    if checksum := driver_checksum(placement, locked):
        session.params.update(checksum=checksum, **{} if placement.src else {"source": "runfile"})
    if (options := session.params.get("container_toolkit")) and options["state"] == "present":
        options["version"] = container_version(options["version"], locked)


def require_same_files(session: Session, requested: RequestedStack, locked: LockedStack, stack: Stack) -> None:
    """Refuses an archive or a runfile that is about to be installed, and has another checksum than the locked one."""
    for toolkit, cudnn in stack.toolkits:
        fitting = (
            row for row in locked.toolkits if not toolkit or (row.cuda and agree(toolkit.version, row.cuda.version))
        )
        row = next(fitting, LockedToolkit())
        if toolkit and not toolkit.installed and row.cuda and row.cuda.sha256 and "toolkit" in requested.manage:
            _require_same("CUDA", row.cuda, _toolkit(session, toolkit))
        if cudnn and not cudnn.installed and row.cudnn and row.cudnn.sha256:
            _require_same("cuDNN", row.cudnn, _cudnn(session, cudnn))


def _require_same(title: str, locked: Release, found: Release) -> None:
    if found.sha256 != locked.sha256:
        raise Refusal(
            f"{title} {locked.version} is locked with the checksum {locked.sha256}, and its source now has"
            f" {found.sha256 or 'none'}.",
            f"Put the original files back on the mirror. If the new ones are right, {LOCK_AGAIN}.",
        )


def describe_stack(session: Session, requested: RequestedStack) -> None:
    """Returns in `entry` what the host has, as far as that meets the request, and for the rest what it would get."""
    session.result["entry"] = None
    if not is_served(session.host, requested):
        return
    # A lockfile may be ahead of the host: upgrade then moves it there.
    stack = plan_stack(session, replace(requested, allow_replace=bool(numbers(requested.driver))))
    container = _container_toolkit(session, stack)
    wanted = (component for component in COMPONENTS if component.requested_state(session.params) == "present")
    add_ons = {component.name: releases for component in wanted if (releases := component.lock(session, stack))}
    if stack.skipped and not container and not add_ons:
        return
    toolkits = tuple(
        LockedToolkit(_toolkit(session, toolkit) if toolkit else None, _cudnn(session, cudnn) if cudnn else None)
        for toolkit, cudnn in stack.toolkits
    )
    builds_for = session.locked.builds_for if session.locked else None
    own_request = replace(requested, assume_gpus=()) if builds_for else requested
    entry = LockedStack(
        kind=kind_of(session.host, own_request, session.catalog),
        driver=_driver(session, stack.driver) if stack.driver else None,
        toolkits=toolkits,
        frameworks=locked_frameworks(stack),
        container_toolkit=container,
        add_ons=add_ons,
        builds_for=builds_for,
    )
    choices = (stack.driver, *(choice for pair in stack.toolkits for choice in pair))
    session.result.update(entry=entry.as_stored(), installed=sum(bool(row and row.installed) for row in choices))


def _driver(session: Session, choice: DriverChoice) -> Release:
    source = choice.source if choice.source in ("nvidia", "distro", "runfile") else None
    checksum = read_driver_settings(session.params).placement.checksum
    return Release(choice.version, source, choice.kernel_modules, sha256=checksum)


def _toolkit(session: Session, choice: ToolkitChoice) -> Release:
    placement = choice.requested.placement
    release = Release(choice.version, choice.method, components=placement.components, sha256=placement.checksum)
    if choice.installed and choice.method != "package" and not choice.installed.managed:
        return replace(release, method=None)  # how someone else put it there is a guess
    if placement.src or choice.method not in ("archive", "runfile"):
        return release
    runfile = find_runfile(choice.version, session.context.architecture)
    if choice.method == "archive":
        from .._cuda.toolkit.archive import NoManifest, choose_parts, find_manifest

        try:
            version, manifest = find_manifest(session.context, choice.version)
            parts = choose_parts(session.context, version, manifest, ["full"])
            checksums = "".join(sorted(part.download.sha256 for part in parts))
            return replace(release, version=version, sha256=hashlib.sha256(checksums.encode()).hexdigest())
        except NoManifest:
            if choice.installed:
                return release
            if placement.method != AUTO or not runfile:
                raise
    return replace(release, version=runfile.release, method="runfile", sha256=runfile.sha256) if runfile else release


def _cudnn(session: Session, choice: CudnnChoice) -> Release:
    method = choice.method if choice.home or choice.method == "package" else None
    release = Release(choice.version, method, sha256=choice.placement.checksum)
    if choice.installed and method == "package":  # the library's name lacks the last number
        runtimes = filter(None, (cudnn_runtime(row.name, row.version) for row in session.host.packages))
        built = newest_match((version for version, __ in runtimes), choice.version)
        return replace(release, version=built or choice.version)
    if method != "archive" or choice.placement.src:
        return release
    from .._cuda.cudnn.manifest import NoArchive, find_archive

    failures: list[Refusal] = []
    for version in (choice.version, *choice.fallbacks):
        try:
            archive = find_archive(session.context, version, choice.cuda_major)
            return replace(release, version=archive.version, sha256=archive.download.sha256)
        except NoArchive as failure:
            failures.append(failure)
    if choice.installed:
        return release
    raise failures[0]


def _container_toolkit(session: Session, stack: Stack) -> Release | None:
    options = session.params["container_toolkit"]
    if not options or options["state"] == "absent":
        return None
    asked = read_container_version(options["version"])
    if asked == AUTO and (stack.skipped or not (session.host.gpus or session.params["assume_gpus"])):
        return None
    installed = (upstream(row.version) for row in session.host.packages if row.name == PACKAGES[0])
    if version := newest_match(installed, asked):
        return Release(version)
    from .._containers.install import choose_packages

    return Release(upstream(choose_packages(session.installer.manager, asked)[0]))
