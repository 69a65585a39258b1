"""Request + host + catalog -> the stack for that host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from .._catalog.catalog import Catalog
from .._catalog.releases import Branch, CudaSeries
from .._catalog.systems import OTHER, REPOSITORY_ARCHITECTURES, SUPPORTED, OperatingSystem, has_glibc_for_archives
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.requested_stack import RequestedStack
from .._probe.model import Host, System
from .._version import major, numbers, series
from .available import AvailableVersions, CatalogVersions
from .compatibility import runs_fully
from .conflict import Alternative, Conflict, Unavailable, Unsupported, amended, as_options, describe
from .context import Context
from .cudnn_choice import CudnnChoice, choose_cudnn
from .driver_choice import DriverChoice, choose_driver, fixed_driver, leave_driver, likely_driver
from .framework_choice import FrameworkChoice, choose_framework, toolkits_for
from .hardware import find_targets
from .installed import with_installed_only
from .toolkit_choice import ToolkitChoice, choose_toolkit, least_series, warn_of_minor_compatibility

OpenIndex = Callable[[], AvailableVersions]

_OWNERS = {
    "dgx": "DGX OS brings its own driver, and updates it with the system",
    "vgpu": "This host has a vGPU driver, which has to match the one on the other side of the hypervisor",
    "gpu_operator": "The GPU Operator runs this node's driver from a container",
    "pop": "Pop!_OS brings its own driver (system76-driver-nvidia), and updates it with the system",
}
_BRANCHES_AHEAD = 200
_MAX_ALTERNATIVES = 3
_MAX_STEPS = 8  # changes to one request, on the way to one that resolves


@dataclass
class Stack:
    driver: DriverChoice | None = None
    toolkits: list[tuple[ToolkitChoice | None, CudnnChoice | None]] = field(default_factory=list)
    frameworks: list[FrameworkChoice] = field(default_factory=list)
    image: str | None = None
    skipped: str | None = None
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    expectations: dict[str, tuple[str, str]] = field(default_factory=dict)  # see Context.expect
    conflict: Refusal | None = None
    alternatives: list[Alternative] = field(default_factory=list)

    def adds(self, manage: tuple[str, ...]) -> bool:
        """Whether a managed part of it is not installed yet."""
        choices = [choice for pair in self.toolkits for choice in pair[0 if "toolkit" in manage else 1 :] if choice]
        return bool(self.driver and not self.driver.installed) or any(not choice.installed for choice in choices)

    def as_dict(self) -> dict[str, Any]:
        driver = self.driver and {
            "branch": str(self.driver.branch),
            "version": self.driver.version if "." in self.driver.version else None,
            "kernel_modules": self.driver.kernel_modules,
            "source": self.driver.source,
            "fabric_manager": self.driver.fabric is not None,
        }
        return {
            "driver": driver,
            "toolkits": [
                {"cuda": toolkit and series(toolkit.version), "cudnn": cudnn and cudnn.version}
                for toolkit, cudnn in self.toolkits
            ],
            "frameworks": [
                {
                    "name": choice.release.name,
                    "version": choice.version,
                    "cuda": choice.build.cuda,
                    "cudnn": choice.build.cudnn,
                    "pip_index": choice.pip_index,
                }
                for choice in self.frameworks
            ],
            "container_image": self.image and f"nvidia/cuda:{self.image}",
            "pip_index": next((choice.pip_index for choice in self.frameworks if choice.pip_index), None),
            "pip_install": list(dict.fromkeys(choice.pip_install for choice in self.frameworks if choice.pip_install)),
            "reasons": list(dict.fromkeys([self.skipped] if self.skipped else self.reasons)),
            "warnings": list(dict.fromkeys(self.warnings)),
            "conflicts": [str(self.conflict)] if self.conflict else [],
            "alternatives": [as_options(alternative) for alternative in self.alternatives],
        }


def resolve(host: Host, requested: RequestedStack, catalog: Catalog, open_index: OpenIndex | None = None) -> Stack:
    """Without `open_index`, the repositories are taken to hold what the catalog expects."""
    host = with_installed_only(host, requested.prefixes)
    requested = requested.on_architecture(host.system.architecture)
    stack = _attempt(host, requested, catalog, open_index)
    conflict = stack.conflict
    if not isinstance(conflict, Conflict):
        return stack
    if requested.locked_by:  # other variables would only contradict it
        return Stack(conflict=_of_locked(conflict, requested.locked_by))

    def completed(idea: Alternative) -> Alternative | None:
        """The idea, with whatever else has to give."""
        for __ in range(_MAX_STEPS):
            further = _attempt(host, amended(requested, idea), catalog, open_index).conflict
            if further is None:
                return idea
            steps = [step for step in getattr(further, "ideas", ()) if {**idea, **step} != idea]
            if not steps:
                return None
            idea = {**idea, **steps[0]}
        return None

    found = [alternative for alternative in map(completed, conflict.ideas) if alternative]
    for alternative in found:
        needless = any(other != alternative and {**alternative, **other} == alternative for other in found)
        if not needless and alternative not in stack.alternatives and len(stack.alternatives) < _MAX_ALTERNATIVES:
            stack.alternatives.append(alternative)
    if stack.alternatives:
        other = f" Or {conflict.advice[0].lower()}{conflict.advice[1:]}" if conflict.advice else ""
        stack.conflict = type(conflict)(conflict.cause, advice=describe(stack.alternatives) + other)
    return stack


def _of_locked(conflict: Conflict, locked_by: str) -> Conflict:
    other = "other versions in the variables, and renew a lockfile with the playbook gpufleet.nvidia.lock."
    advice = f"Name {other}"
    if isinstance(conflict, Unavailable):
        advice = f"Put that version back on the mirror (gpufleet_mirror), or use a bundle that has it. Or name {other}"
    elif {"allow_replace": True} in conflict.ideas:
        advice = "Run the playbook gpufleet.nvidia.upgrade, which replaces the driver."
    return type(conflict)(f"{conflict.cause} The versions come from {locked_by}.", advice=advice)


def _attempt(host: Host, requested: RequestedStack, catalog: Catalog, open_index: OpenIndex | None) -> Stack:
    stack = Stack()
    if (host.system.platform if requested.platform == AUTO else requested.platform) == "jetson":
        return Stack(skipped="This is a Jetson, whose driver, CUDA and cuDNN come from JetPack.")
    try:
        targets = find_targets(host, requested.assume_gpus, catalog, stack.warnings)
        if not targets and not _names_a_version(requested):
            stack.skipped = "Every NVIDIA GPU is bound to vfio-pci." if host.gpus else "No NVIDIA GPU."
            return stack
        system = supported_system(host.system)
        catalog = _with_newer_releases(catalog, requested, stack.warnings)
        available = open_index() if open_index and system.has_packages else CatalogVersions(system, catalog)
        notes = stack.reasons, stack.warnings, stack.expectations
        _choose(Context(host, requested, catalog, system, targets, available, *notes), stack)
    except Refusal as conflict:
        return Stack(conflict=conflict)
    return stack


def supported_system(system: System) -> OperatingSystem:
    if system.platform == "windows":
        from .._catalog.windows import WINDOWS  # only the controller plans for such a host

        return WINDOWS
    found = system.row or (OTHER if has_glibc_for_archives(system.glibc) else None)
    if found is None:
        raise Unsupported(
            f"{system.distribution or 'This system'} {system.release or ''}".strip() + " is not supported.",
            f"Use {SUPPORTED}, or leave this host out. Toolkits from archives need glibc {OTHER.glibc} or later.",
        )
    if system.architecture not in REPOSITORY_ARCHITECTURES:
        raise Unsupported(f"The {system.architecture} architecture is not supported.", "Use an x86_64 or Arm server.")
    return found


def require_packages(system: System, what: str) -> None:
    if not supported_system(system).has_packages:
        raise Unsupported(
            f"{system.distribution} {system.release or ''}".strip() + f" is not supported for {what}.",
            f"Do that with the system's own tools and leave it out here, or use {SUPPORTED}."
            " provision installs toolkits and cuDNN from archives on this system too.",
        )


def _names_a_version(requested: RequestedStack) -> bool:
    for_all, *for_one = requested.all_cudnn
    if "toolkit" in requested.manage and requested.named_toolkits:
        return True
    for_a_named_toolkit = bool(requested.named_toolkits) and any(cudnn.named for cudnn in for_one)
    return "cudnn" in requested.manage and (for_all.named or for_a_named_toolkit)


def _is_ahead(version: str, newest: str) -> bool:
    """Past the catalog, and not so far that it must be a slip."""
    return numbers(version)[:2] > numbers(newest)[:2] and major(version) <= major(newest) + 2


def _with_newer_releases(catalog: Catalog, requested: RequestedStack, warnings: list[str]) -> Catalog:
    """A release past the catalog's end is taken to be like the newest that we know."""
    newer = []
    if requested.driver not in (AUTO, NONE) and all(row.branch != major(requested.driver) for row in catalog.drivers):
        branch = major(requested.driver)
        if 0 < branch - catalog.drivers[-1].branch <= _BRANCHES_AHEAD:
            newer.append(f"Driver {branch}")
            catalog = replace(catalog, drivers=(*catalog.drivers, Branch(branch, supported=True)))
        elif "driver" in requested.manage:
            nearest = min(catalog.drivers, key=lambda row: (not row.supported, abs(row.branch - branch))).branch
            raise Conflict(f"The catalog has no driver branch {branch}.", {"driver": str(nearest)}, {"driver": AUTO})
    for version in sorted((entry.version for entry in requested.named_toolkits), key=numbers):
        if _is_ahead(version, catalog.toolkits[-1].version):
            newer.append(f"CUDA {version}")
            row = CudaSeries(series(version + ".0"), catalog.toolkits[-1].driver)
            catalog = replace(catalog, toolkits=(*catalog.toolkits, row))
    named_cudnn = [cudnn.version for cudnn in requested.all_cudnn if cudnn.version not in (AUTO, NONE)]
    for version in sorted(named_cudnn, key=numbers):
        newest = catalog.cudnn[-1]
        if _is_ahead(version, newest.version):
            newer.append(f"cuDNN {version}")
            cuda_majors = tuple({*newest.cuda_majors, major(catalog.toolkits[-1].version)})
            release = replace(newest, version=series(version + ".0"), cuda_majors=cuda_majors)
            catalog = replace(catalog, cudnn=(*catalog.cudnn, release))
    warnings += [f"{name} is newer than the catalog, so what it needs is unchecked." for name in newer]
    return catalog


def _choose(context: Context, stack: Stack) -> None:
    requested = context.requested
    needed = [least_series(context, entry) for entry in requested.named_toolkits]
    stack.frameworks = [choose_framework(context, entry) for entry in requested.frameworks if context.targets]
    wheels = [choice.toolkit for choice in stack.frameworks]
    needed += wheels
    platform, owner = context.platform, context.host.system.driver_owner
    if "driver" in requested.manage and requested.driver != NONE and context.targets:
        if platform != "linux":
            context.reasons.append(
                f"On platform {platform} the driver belongs to the machine outside."
                " For an image build, set gpufleet_platform: linux."
            )
        elif _is_guest_without_driver(context.host):
            stack.driver = _guest_driver(context, needed)
        elif owner:
            why = _OWNERS.get(owner, f"The driver belongs to {owner}")
            context.reasons.append(f"{why}, so it is left alone.")
            context.warnings.append(f"{context.reasons[-1]} nvidia_driver_version: none ends this warning.")
        elif not context.system.has_packages:
            leave_driver(context)
        else:
            stack.driver = choose_driver(context, needed or _needed_to_compile(context))
    driver = stack.driver.version if stack.driver else fixed_driver(context) or likely_driver(context, needed)
    if "toolkit" in requested.manage or "cudnn" in requested.manage:
        _choose_libraries(context, stack, driver)
    chosen = [series(toolkit.version) for toolkit, __ in stack.toolkits if toolkit]
    for row in (row for row in wheels if row.version not in chosen):
        warn_of_minor_compatibility(context, driver, row)
    versions = [*(row.version for row in wheels), *chosen]
    stack.image = next((row.image for row in context.catalog.toolkits if [row.version] == versions[:1]), None)


def _is_guest_without_driver(host: Host) -> bool:
    has_driver = host.driver.installed_version or host.driver.loaded_version
    return not has_driver and any(gpu.virtualization == "vgpu" for gpu in host.gpus)


def _guest_driver(context: Context, needed: list[CudaSeries]) -> DriverChoice:
    if context.requested.driver_src and context.requested.source == "runfile" and context.system.has_packages:
        return choose_driver(context, needed)
    raise Conflict(
        f"The {context.gpu_names} of this virtual machine is a vGPU. Only the vGPU guest driver runs it, and an"
        " ordinary driver can keep the machine from booting.",
        {"driver": NONE},
        advice="Install the vGPU guest driver that your cloud or hypervisor provides, and run again."
        " Its runfile can be given as nvidia_driver_src.",
    )


def _needed_to_compile(context: Context) -> list[CudaSeries]:
    """Where glibc rules out every toolkit of the usual driver, a fresh host gets a later one."""
    if not context.requested.toolkits or fixed_driver(context) or context.host.driver.installed_version:
        return []
    compiling = context.compiling(context.requested.toolkits[0])[:1]
    if not compiling or compiling == context.toolkits[:1]:
        return []
    try:
        usual, later = (choose_driver(context.quiet, needed).version for needed in ([], compiling))
    except Refusal:
        return []
    return compiling if runs_fully(later, compiling[0]) and not runs_fully(usual, compiling[0]) else []


def _choose_libraries(context: Context, stack: Stack, driver: str | None) -> None:
    requested = context.requested
    chosen: list[CudnnChoice] = []
    for entry in toolkits_for(context, stack.frameworks) or (None,):
        toolkit = choose_toolkit(context, entry, driver) if entry else None
        wanted = requested.cudnn_for(entry, toolkit.version if toolkit else None)
        # With no toolkit to serve, `auto` means cuDNN only to someone who asked for cuDNN alone.
        alone = "toolkit" not in requested.manage
        cudnn = None
        if "cudnn" in requested.manage and (toolkit or alone or wanted.named):
            cudnn = choose_cudnn(context, wanted, toolkit, driver, chosen)
        if cudnn and cudnn not in chosen:
            chosen.append(cudnn)
        if toolkit or cudnn:
            stack.toolkits.append((toolkit, cudnn))
