"""Which driver: branch, kernel modules and source."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._catalog.releases import OPEN_BY_DEFAULT_FROM, Branch, CudaSeries
from .._errors import Refusal, Unavailable
from .._version import major, starts_with
from .compatibility import branch_objection, driver_objection, flavour_objection, runs_fully
from .context import Context
from .offer import listing, newest_match
from .typed import AUTO, NONE

_SOURCE_NAMES = {"nvidia": "NVIDIA's repository", "distro": "the distribution's packages"}
_OPT_IN = "Set nvidia_driver_allow_replace: true to replace it while its GPUs are idle"


@dataclass(frozen=True)
class DriverChoice:
    version: str  # the bare branch until an index or the host says more
    kernel_modules: str | None
    source: str | None
    installed: bool = False

    @property
    def branch(self) -> int:
        return major(self.version)


def choose_driver(context: Context, toolkits: list[CudaSeries]) -> DriverChoice:
    """Keep the installed driver if it will do, for `toolkits` too."""
    wish, driver = context.wish, context.host.driver
    version = driver.installed_version or driver.loaded_version
    if version is None:
        return _fresh(context, toolkits)
    kept = DriverChoice(version, driver.kernel_modules, driver.source, installed=True)
    objection = _objection_to_keeping(context, kept, toolkits)
    if objection is None:
        context.reasons.append(f"Driver {version} is installed and fits, so it stays.")
        return kept
    if kept.source not in _SOURCE_NAMES:
        raise Refusal(
            f"{objection.cause} It did not come from packages, so it cannot be replaced safely.",
            f"Remove it with its own uninstaller first, or {objection.fix}.",
        )
    # Planned before the opt-in is asked for, so that we never suggest an opt-in that cannot help.
    source = kept.source if wish.source == AUTO else wish.source
    choice = _fresh(replace(context, wish=replace(wish, source=source)), toolkits, kept)
    if not wish.allow_replace:
        raise Refusal(objection.cause, f"{_OPT_IN}, or {objection.fix}.")
    if context.host.system.secure_boot and driver.loaded_version:
        raise Refusal(
            f"Secure Boot is on, and it may reject the module that would replace the working driver {version}.",
            "Keep this driver, or replace it by hand with a signed one.",
        )
    return choice


def foreseen_driver(context: Context, toolkits: list[CudaSeries]) -> str | None:
    """The driver that toolkits must fit where it is not ours to manage: the one there is, or will be."""
    wish, driver = context.wish, context.host.driver
    named = None if wish.driver in (AUTO, NONE) else wish.driver
    # Under a mismatch the libraries, and after a reboot the module too, are the installed version.
    present = driver.installed_version or driver.loaded_version
    if present and not (named and wish.allow_replace):
        return present
    if named or not context.targets:
        return named
    try:
        quiet = replace(context, wish=replace(wish, driver=AUTO), offer=context.expected, reasons=[], warnings=[])
        return _fresh(quiet, toolkits).version
    except Refusal:
        return None


def _objection_to_keeping(context: Context, kept: DriverChoice, toolkits: list[CudaSeries]) -> Refusal | None:
    wish = context.wish
    for wanted, same, variable in (
        (wish.driver, wish.driver == AUTO or starts_with(kept.version, wish.driver), "version"),
        (wish.kernel_modules, kept.kernel_modules in (wish.kernel_modules, None), "kernel_modules"),
        (wish.source, wish.source == kept.source, "source"),
    ):
        if wanted != AUTO and not same:
            return Refusal(
                f"Driver {kept.version} ({kept.kernel_modules}, source {kept.source}) is installed,"
                f" and nvidia_driver_{variable} asks for {wanted}.",
                f"set nvidia_driver_{variable}: auto to keep it",
            )
    if not any(gpu.kernel_driver == "nvidia" for gpu in context.host.gpus):  # a bound GPU outranks the catalog
        cause = branch_objection(kept.branch, context.targets) or (
            kept.kernel_modules and flavour_objection(kept.kernel_modules, None, context.targets)
        )
        if cause:
            return Refusal(f"The installed driver does not fit. {cause}", "set nvidia_driver_version: none to keep it")
    for toolkit in toolkits:
        if cause := driver_objection(kept.version, toolkit):
            return Refusal(cause, "set cuda_toolkit_version: auto for a toolkit that this driver runs")
    return None


def _fresh(context: Context, toolkits: list[CudaSeries], replaced: DriverChoice | None = None) -> DriverChoice:
    wish = context.wish
    sources = _sources(context)
    branches = _fitting_branches(context, toolkits)
    # A supported branch from any source beats an ended one from NVIDIA.
    attempts = [(row, source) for source in sources for row in branches if row.supported]
    attempts += [(row, source) for row in branches if not row.supported for source in sources]
    attempts.sort(
        key=lambda attempt: (
            not all(runs_fully(str(attempt[0].branch), toolkit) for toolkit in toolkits),
            not (replaced and attempt[0].branch == replaced.branch),
        )
    )
    for row, source in attempts:
        for flavour in _flavours(context, row.branch, replaced):
            offered = context.offer.driver_versions(source, row.branch, flavour)
            version = newest_match(offered, str(row.branch) if wish.driver == AUTO else wish.driver)
            if version:
                choice = DriverChoice(version, flavour, source)
                _explain(context, choice, row, toolkits)
                return choice
    raise _unavailable(context, sources)


def _sources(context: Context) -> list[str]:
    source = context.wish.source
    possible = ["nvidia", "distro"] if context.system.distro_branches else ["nvidia"]
    if source == AUTO:
        return possible
    if source not in possible:
        raise Refusal(
            f"This release cannot install a driver from source {source} on {context.system_name}.",
            f"Set nvidia_driver_source to {' or '.join(possible)}.",
        )
    return [source]


def _flavours(context: Context, branch: int, replaced: DriverChoice | None = None) -> list[str]:
    order = ["open", "proprietary"] if branch >= OPEN_BY_DEFAULT_FROM else ["proprietary", "open"]
    if context.wish.kernel_modules != AUTO:
        order = [context.wish.kernel_modules]
    order.sort(key=lambda flavour: not (replaced and flavour == replaced.kernel_modules))
    return [flavour for flavour in order if not flavour_objection(flavour, branch, context.targets)]


def _fitting_branches(context: Context, toolkits: list[CudaSeries]) -> list[Branch]:
    """The best first."""
    wish, targets = context.wish, context.targets
    driving = [row for row in context.catalog.drivers if not branch_objection(row.branch, targets)]
    if not driving or len({target.generation.kernel_modules for target in targets} - {None}) > 1:
        raise Refusal(
            f"No driver in the catalog drives the {context.gpu_names}" + (" together." if len(targets) > 1 else "."),
            "Take the oldest GPU out of this host or bind it to vfio-pci, or set nvidia_driver_version: none.",
        )
    named = None if wish.driver == AUTO else major(wish.driver)
    if wish.kernel_modules != AUTO and (cause := flavour_objection(wish.kernel_modules, named, targets)):
        raise Refusal(cause, "Set nvidia_driver_kernel_modules: auto.")
    driving = [row for row in driving if _flavours(context, row.branch)]
    fitting = [row for row in driving if not any(driver_objection(str(row.branch), toolkit) for toolkit in toolkits)]
    if named is not None:
        causes = [branch_objection(named, targets), *(driver_objection(wish.driver, toolkit) for toolkit in toolkits)]
        if cause := next(filter(None, causes), None):
            raise Refusal(cause, "Set nvidia_driver_version: auto" + _or_one_of(fitting))
        return [row for row in fitting if row.branch == named]
    if not fitting:
        wished = " and ".join(toolkit.version for toolkit in toolkits)
        raise Refusal(
            f"No driver with {wish.kernel_modules} kernel modules drives the {context.gpu_names}"
            + (f" and runs CUDA {wished}." if wished else "."),
            "Set nvidia_driver_kernel_modules and cuda_toolkit_version to auto.",
        )
    if not all(target.known for target in targets):
        return fitting[::-1]
    supported = [row for row in fitting if row.supported]
    if not toolkits:
        supported.sort(key=lambda row: not row.long_term)
    return supported + [row for row in reversed(fitting) if not row.supported]


def _or_one_of(branches: list[Branch]) -> str:
    supported = [row for row in branches if row.supported] or branches[-1:]
    return f", or {' or '.join(str(row.branch) for row in supported)}." if supported else "."


def _unavailable(context: Context, sources: list[str]) -> Unavailable:
    wish = context.wish
    offered = [
        version
        for row in context.catalog.drivers
        if not branch_objection(row.branch, context.targets)
        for source in sources
        for flavour in _flavours(context, row.branch)
        for version in context.offer.driver_versions(source, row.branch, flavour)
        if wish.driver != AUTO and version != wish.driver
    ]
    in_branch = [version for version in offered if major(version) == major(wish.driver)]
    choices = listing(in_branch or (str(major(version)) for version in offered))
    wanted = "that fits" if wish.driver == AUTO else wish.driver
    return Unavailable(
        f"There is no driver {wanted} for the {context.gpu_names} on {context.system_name}"
        f" in {' or '.join(_SOURCE_NAMES[source] for source in sources)}.",
        f"Set nvidia_driver_version to auto or one of {choices}."
        if choices
        else "Set nvidia_driver_source and cuda_toolkit_version to auto, and check that the mirror is complete.",
    )


def _explain(context: Context, choice: DriverChoice, row: Branch, toolkits: list[CudaSeries]) -> None:
    if context.wish.driver != AUTO:
        why = "was asked for"
    elif not row.supported or not all(target.known for target in context.targets):
        why = f"is the newest on {context.system_name} for the {context.gpu_names}"
    elif toolkits:
        why = f"is the oldest supported branch on {context.system_name} for the wished CUDA"
    else:
        kind = "long-term " if row.long_term else ""
        why = f"is the oldest supported {kind}branch on {context.system_name} for the {context.gpu_names}"
    context.reasons.append(f"Driver {row.branch} {why}, from {_SOURCE_NAMES[str(choice.source)]}.")
    other = "proprietary" if choice.kernel_modules == "open" else "open"
    forced = flavour_objection(other, row.branch, context.targets)
    origin = "NVIDIA's default for this branch" if context.wish.kernel_modules == AUTO else "as asked"
    context.reasons.append(forced or f"The kernel modules are the {choice.kernel_modules} ones, {origin}.")
    if not row.supported:
        context.warnings.append(f"NVIDIA does not list driver {row.branch} as supported, so expect no security fixes.")
    if context.host.system.secure_boot:
        context.warnings.append("Secure Boot is on: the module loads only if the key that DKMS signs with is enrolled.")
