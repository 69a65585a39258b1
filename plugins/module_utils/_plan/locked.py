"""Finds a host's entry in a lockfile, and turns it into a request that names those versions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._catalog.catalog import Catalog
from .._catalog.frameworks import releases_of
from .._catalog.systems import has_glibc_for_archives
from .._errors import Refusal
from .._formats.bundle_manifest import system_name
from .._formats.lockfile import Lock, LockedFramework, LockedStack, LockedToolkit, Release
from .._options.parsing import AUTO, NONE
from .._options.placement import Placement
from .._options.requested_stack import RequestedCudnn, RequestedFramework, RequestedStack, RequestedToolkit
from .._options.tables.container_toolkit import read_container_version
from .._probe.model import Host
from .._stored import from_stored
from .._version import agree, numbers
from .hardware import find_targets
from .stack import Stack

SAME_STACK = "gpufleet_same_stack"
LOCK_AGAIN = "run the playbook gpufleet.nvidia.lock"


class Contradiction(Refusal):
    def __init__(self, variable: str, asked: str, locked: str | None) -> None:
        super().__init__(
            f"{variable} asks for {asked}, and the locked stack has {locked or NONE}.",
            f"Remove that variable, or {LOCK_AGAIN} with it.",
        )


def kind_of(host: Host, requested: RequestedStack, catalog: Catalog) -> str:
    """All about a host that bears on its versions, in words that are the same with a driver and without."""
    generations = {target.generation for target in find_targets(host, requested.assume_gpus, catalog, [])}
    gpus = sorted({f"{row.architecture} {row.capability}".strip() for row in generations})
    platform = _platform(host, requested)
    traits = {"NVSwitch": host.nvswitch, "Secure Boot": gpus and host.system.secure_boot, platform: platform != "linux"}
    return ", ".join([system_name(host.system), *(gpus or ["no GPU"]), *filter(traits.get, traits)])


def is_served(host: Host, requested: RequestedStack) -> bool:
    """Whether this collection installs on such a system at all."""
    return bool(host.system.row or has_glibc_for_archives(host.system.glibc)) and _platform(host, requested) != "jetson"


def _platform(host: Host, requested: RequestedStack) -> str:
    return (host.system.platform or "linux") if requested.platform == AUTO else requested.platform


def with_locked(
    host: Host, requested: RequestedStack, catalog: Catalog, option: Mapping[str, Any] | None
) -> RequestedStack:
    """The request with the versions that the module option `locked` has for this host."""
    locked = find_locked(host, requested, catalog, option)
    return (
        replace(pinned(requested, locked), locked_by=option["file"] or SAME_STACK) if locked and option else requested
    )


def find_locked(
    host: Host, requested: RequestedStack, catalog: Catalog, option: Mapping[str, Any] | None
) -> LockedStack | None:
    """Of the entries for this kind of host that its variables allow, the one that was made with the most alike."""
    if not option or not is_served(host, requested):
        return None
    lock = from_stored(Lock, option)
    if lock.file is None:
        return next(iter(lock.stacks), None)
    has_gpus = find_targets(host, requested.assume_gpus, catalog, [])
    names_something = requested.named_toolkits or any(cudnn.named for cudnn in requested.all_cudnn)
    needs_entry = has_gpus or names_something or {SAME_STACK, "nvidia_container_toolkit_version"} & set(lock.variables)
    if not needs_entry and "gpufleet_environments" not in lock.variables:
        return None

    def differences(entry: LockedStack) -> int:
        names = {*entry.variables, *lock.variables}
        return sum(entry.variables.get(name) != lock.variables.get(name) for name in names)

    kind = kind_of(host, requested, catalog)
    entries = sorted((entry for entry in lock.stacks if entry.kind == kind), key=differences)
    if not entries and not needs_entry:  # its environments may all be for GPUs
        return None
    if not entries:
        raise Refusal(
            f"The lockfile {lock.file} has no entry for this kind of host: {kind}.",
            f"To add it, {LOCK_AGAIN} with this host.",
        )
    requested = requested.on_architecture(host.system.architecture)
    objections = [_objection(requested, lock, entry, bool(has_gpus)) for entry in entries]
    allowed = [entry for entry, objection in zip(entries, objections) if objection is None]
    if not allowed and (first := objections[0]):
        raise Refusal(f"The variables contradict the lockfile {lock.file} ({kind}). {first.cause}", first.fix)
    if len(allowed) > 1 and differences(allowed[0]) == differences(allowed[1]):
        raise Refusal(
            f"The lockfile {lock.file} has several entries that fit this host ({kind}).",
            f"Give the host the variables of one of them, or {LOCK_AGAIN} with this host.",
        )
    return allowed[0]


def _objection(requested: RequestedStack, lock: Lock, entry: LockedStack, has_gpus: bool) -> Contradiction | None:
    group, locked_group = lock.variables.get(SAME_STACK), entry.variables.get(SAME_STACK)
    if group and group != locked_group:
        return Contradiction(SAME_STACK, group, locked_group)
    try:
        if has_gpus or entry.builds_for:  # no framework is planned for the others
            require_frameworks(requested, entry)
        pinned(requested, entry)
    except Contradiction as contradiction:
        return contradiction
    return None


def pinned(requested: RequestedStack, locked: LockedStack) -> RequestedStack:
    """Fills in what the variables leave open, and refuses what they say otherwise. `none` still leaves a part alone."""
    if locked.builds_for and not requested.assume_gpus:
        requested = replace(requested, assume_gpus=(locked.builds_for,), driver=NONE)
    frameworks = tuple(_locked_build(wanted, locked.frameworks) or wanted for wanted in requested.frameworks)
    requested = replace(_with_driver(requested, locked.driver), frameworks=frameworks)
    toolkits = _toolkits(requested, [row for row in locked.toolkits if row.cuda])
    if toolkits:
        return replace(requested, toolkits=toolkits)
    wanted = requested.cudnn_for(None, None)
    release = next((row.cudnn for row in locked.toolkits if row.cudnn and (wanted.named or not row.cuda)), None)
    cudnn = _cudnn(wanted, release)
    return replace(requested, toolkits=(), cudnn=cudnn.version, cudnn_placement=cudnn.placement)


def container_version(asked: object, locked: LockedStack) -> str:
    """The locked version, for a host that gets the container toolkit."""
    version = _version("nvidia_container_toolkit_version", read_container_version(asked), locked.container_toolkit)
    if version == NONE and locked.driver:
        raise Contradiction("gpufleet_container_toolkit", "the container toolkit", None)
    return AUTO if version == NONE else version


def driver_checksum(asked: Placement, locked: LockedStack | None) -> str | None:
    """The locked one, where the driver comes from a file."""
    release = locked.driver if locked else None
    if not (release and release.sha256 and (asked.src or release.method == "runfile")):
        return asked.checksum
    return _word("nvidia_driver_checksum", asked.checksum or AUTO, release.sha256)


def _version(variable: str, asked: str, release: Release | None) -> str:
    if asked == NONE or (asked == AUTO and release is None):
        return NONE
    if release is None or not agree(asked, release.version):
        raise Contradiction(variable, asked, release.version if release else None)
    return max(release.version, asked, key=lambda version: len(numbers(version)))


def _word(variable: str, asked: str, locked: str | None) -> str:
    if locked and asked not in (AUTO, locked):
        raise Contradiction(variable, asked, locked)
    return locked or asked


def _with_driver(requested: RequestedStack, release: Release | None) -> RequestedStack:
    version = _version("nvidia_driver_version", requested.driver, release)
    if release is None or version == NONE:
        return replace(requested, driver=NONE)
    modules = _word("nvidia_driver_kernel_modules", requested.kernel_modules, release.kernel_modules)
    source = _word("nvidia_driver_source", requested.source, release.method)
    return replace(requested, driver=version, kernel_modules=modules, source=source)


def _placement(variable: str, asked: Placement, release: Release) -> Placement:
    """With its method named, a package that has left the repository is not replaced by an archive."""
    if asked.checksum:
        _word(f"The checksum in {variable}", asked.checksum, release.sha256)
    method = _word(f"The method in {variable}", asked.method, release.method)
    if method == "package" and asked.prefix:
        raise Contradiction(variable, "a prefix", "packages")
    checksum = asked.checksum or (release.sha256 if asked.src else None)
    return replace(asked, method=method, checksum=checksum, components=asked.components or release.components)


def _cudnn(wanted: RequestedCudnn, release: Release | None) -> RequestedCudnn:
    version = _version("cudnn_version", wanted.version, release)
    if release is None or version == NONE:
        return RequestedCudnn(NONE)
    return RequestedCudnn(version, _placement("cudnn_version", wanted.placement, release))


def _toolkits(requested: RequestedStack, rows: list[LockedToolkit]) -> tuple[RequestedToolkit, ...]:
    variable, entries = "cuda_toolkit_version", requested.toolkits
    if entries and not requested.named_toolkits:
        entries *= len(rows)  # `auto` stands for all that are locked
    locked = ", ".join(row.cuda.version for row in rows if row.cuda)
    toolkits, left = [], list(rows)
    for entry in entries:
        row = next((row for row in left if row.cuda and agree(entry.version, row.cuda.version)), None)
        if row is None or row.cuda is None:
            raise Contradiction(variable, entry.version, locked)
        left.remove(row)
        version = _version(variable, entry.version, row.cuda)
        cudnn = _cudnn(requested.cudnn_for(entry, version), row.cudnn)
        placement = _placement(variable, entry.placement, row.cuda)
        toolkits.append(replace(entry, version=version, cudnn=cudnn, placement=placement))
    return tuple(toolkits)


def _locked_build(wanted: RequestedFramework, locked: tuple[LockedFramework, ...]) -> RequestedFramework | None:
    for row in sorted(locked, key=lambda row: row.environment != wanted.environment):
        keys = tuple(release.key for release in releases_of(wanted.name) if release.label == row.release)
        if row.name == wanted.name and set(keys) & set(wanted.releases) and agree(row.cuda, wanted.cuda or ""):
            return replace(wanted, releases=keys, cuda=row.cuda)
    return None


def require_frameworks(requested: RequestedStack, locked: LockedStack) -> None:
    """Refuses a requirement that no locked release meets. Its markers must have been applied."""
    for wanted in requested.frameworks:
        if not _locked_build(wanted, locked.frameworks):
            builds = (f"{row.name} {row.release} for CUDA {row.cuda}" for row in locked.frameworks)
            variable = f"The environment {wanted.environment}" if wanted.environment else "gpufleet_framework"
            raise Contradiction(variable, wanted.text, ", ".join(builds))


def locked_frameworks(stack: Stack) -> tuple[LockedFramework, ...]:
    return tuple(
        LockedFramework(row.release.name, row.release.label, row.build.cuda, row.requested.environment)
        for row in stack.frameworks
    )
