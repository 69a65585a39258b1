"""Which driver: branch, kernel modules and source."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._catalog.packages import is_dkms_package
from .._catalog.releases import OPEN_BY_DEFAULT_FROM, Branch, CudaSeries
from .._catalog.systems import SUPPORTED
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._probe.kernel.driver import mixed_packages
from .._version import major, numbers, starts_with, upstream
from . import driver_origin as origin
from .available import DriverKind, listing, newest_match
from .compatibility import branch_objection, flavour_objection, runs_fully
from .conflict import Alternative, Conflict, Unavailable
from .context import Context
from .toolkit_choice import ideas_for_driver

_SOURCE_NAMES = {
    "nvidia": "NVIDIA's repository",
    "distro": "the distribution's packages",
    "runfile": "NVIDIA's runfile",
}
_PACKAGED = ("nvidia", "distro")


@dataclass(frozen=True)
class DriverChoice:
    version: str  # the bare branch until an index or the host says more
    kernel_modules: str | None
    source: str | None
    installed: bool = False
    compute_only: bool = False
    prebuilt: bool = False  # modules that the vendor built, and no DKMS
    fabric: str | None = None
    takes_over: bool = False  # from a runfile or mixed install

    @property
    def branch(self) -> int:
        return major(self.version)

    @property
    def kind(self) -> DriverKind:
        source, flavour = str(self.source), str(self.kernel_modules)
        return DriverKind(source, self.branch, flavour, self.compute_only, self.prebuilt, self.fabric)


def choose_driver(context: Context, toolkits: list[CudaSeries]) -> DriverChoice:
    """Keep the installed driver if it will do, for `toolkits` too."""
    requested, driver = context.requested, context.host.driver
    version = driver.installed_version or driver.loaded_version
    if version is None:
        return _fresh(context, toolkits)
    prebuilt, fabric = origin.has_prebuilt_modules(context), origin.fabric(context)
    kept = DriverChoice(version, driver.kernel_modules, driver.source, installed=True, prebuilt=prebuilt, fabric=fabric)
    mixed = mixed_packages(driver, context.host.packages)
    if requested.take_over and (mixed or (kept.source == "runfile" and requested.source != "runfile")):
        # A stray library does not tell which driver this is. The module's package does.
        modules = (upstream(row.version) for row in context.host.packages if is_dkms_package(row.name, row.version))
        present = version if kept.source == "runfile" else max(modules, key=numbers, default=version)
        return replace(_fresh(context, toolkits, replace(kept, version=present)), takes_over=True)
    if mixed:
        raise Conflict(
            f"Driver {version} was installed from two sources that overwrite each other's files:"
            f" {'a runfile and ' if kept.source == 'runfile' else ''}the packages {', '.join(mixed[:4])}.",
            {"take_over": True},
            {"driver": NONE},
        )
    objection = _objection_to_keeping(context, kept, toolkits)
    if objection is None:
        context.reasons.append(f"Driver {version} is installed and fits, so it stays.")
        if kept.source == "runfile" and requested.source == AUTO:
            context.warnings.append(
                f"Driver {version} came from a runfile, and stays as it is. To move it to packages, set"
                " nvidia_driver_take_over: true. To keep it and end this warning, set nvidia_driver_source: runfile."
            )
        return kept
    if kept.source not in _PACKAGED and not kept.source == requested.source == "runfile":
        raise Conflict(
            f"{objection.cause} It did not come from packages, so it is not replaced unasked.",
            *objection.ideas,
            {"take_over": True} if kept.source == "runfile" else None,
            advice="Remove it with its own uninstaller first.",
        )
    if requested.source == "runfile" and kept.source in _PACKAGED:
        raise Conflict(
            f"{objection.cause} A runfile would overwrite the packages' files.",
            *objection.ideas,
            advice="Remove the packages first, with the playbook gpufleet.nvidia.uninstall.",
        )
    if not requested.allow_replace:
        raise Conflict(objection.cause, *objection.ideas, {"allow_replace": True})
    source = str(kept.source) if requested.source == AUTO and not requested.prebuilt else requested.source
    return _fresh(replace(context, requested=replace(requested, source=source)), toolkits, kept)


def leave_driver(context: Context) -> None:
    """On a system whose packages we do not manage. Refuses unless the driver that is there meets the request."""
    driver = context.host.driver
    cause = "This host has no driver."
    if version := driver.installed_version or driver.loaded_version:
        kept = DriverChoice(version, driver.kernel_modules, driver.source, installed=True)
        if not (objection := _objection_to_keeping(context, kept, [])):
            context.reasons.append(f"Driver {version} is installed, and on {context.system_name} it is left alone.")
            return
        cause = objection.cause
    raise Conflict(
        f"{context.system_name} is not supported for drivers and packages. {cause}",
        {"driver": NONE},
        advice="Install the driver with the system's own tools, and run again. Either way, toolkits and cuDNN come"
        f" from NVIDIA's archives. Drivers are installed on {SUPPORTED}.",
    )


def fixed_driver(context: Context) -> str | None:
    """The driver that the rest has to fit, where no other can be chosen."""
    requested, driver = context.requested, context.host.driver
    named = None if requested.driver in (AUTO, NONE) else requested.driver
    # Under a mismatch the libraries, and after a reboot the module too, are the installed version.
    present = driver.installed_version or driver.loaded_version
    taken_over = requested.take_over and driver.source == "runfile"
    if not present or not (requested.allow_replace or taken_over) or not context.system.has_packages:
        return present or named
    if "driver" not in requested.manage:  # a module is told which driver an earlier step brings
        return named or present
    signed = origin.dkms_modules_load(context) or (context.system.has_signed_modules and driver.source == "distro")
    ours = context.platform == "linux" and not context.host.system.driver_owner and requested.driver != NONE
    return named if ours and signed and (driver.source in _PACKAGED or taken_over) else present


def likely_driver(context: Context, toolkits: list[CudaSeries]) -> str | None:
    """The branch that `auto` would take on this host when fresh."""
    requested = context.requested
    source = AUTO if requested.source == "runfile" else requested.source
    automatic = replace(requested, driver=AUTO, source=source, driver_src=False, site_key=True)
    try:
        return _fresh(replace(context.quiet, requested=automatic), toolkits).version if context.targets else None
    except Refusal:
        return None


def _objection_to_keeping(context: Context, kept: DriverChoice, toolkits: list[CudaSeries]) -> Conflict | None:
    requested = context.requested
    for option, wanted, same in (
        ("driver", requested.driver, requested.driver == AUTO or starts_with(kept.version, requested.driver)),
        ("kernel_modules", requested.kernel_modules, kept.kernel_modules in (requested.kernel_modules, None)),
        ("source", requested.source, requested.source == kept.source),
    ):
        if wanted != AUTO and not same:
            kind = f"{kept.kernel_modules or 'unknown modules'}, source {kept.source or 'unknown'}"
            return Conflict(f"Driver {kept.version} ({kind}) is installed, and {wanted} is asked for.", {option: AUTO})
    if requested.prebuilt not in (None, kept.prebuilt) and context.host.packages:
        has = "has" if kept.prebuilt else "has no"
        return Conflict(f"Driver {kept.version} is installed, and {has} prebuilt modules.", {"prebuilt": None})
    # A GPU that this very version runs outranks the catalog.
    proven = context.host.driver.loaded_version == kept.version
    if not (proven and any(gpu.kernel_driver == "nvidia" for gpu in context.host.gpus)):
        cause = branch_objection(kept.branch, context.targets)
        cause = cause or (kept.kernel_modules and flavour_objection(kept.kernel_modules, None, context.targets))
        if cause:
            return Conflict(f"The installed driver does not fit. {cause}", {"driver": NONE})
    for toolkit in toolkits:
        if cause := context.driver_objection(kept.version, toolkit):
            return Conflict(cause, *ideas_for_driver(context, kept.version, toolkit))
    return None


def _fresh(context: Context, toolkits: list[CudaSeries], replaced: DriverChoice | None = None) -> DriverChoice:
    requested = context.requested
    prebuilt = origin.takes_prebuilt(context)
    sources = origin.sources(context, prebuilt)
    compute_only = origin.is_compute_only(context, replaced is not None)
    shape = DriverKind("", 0, "", compute_only, prebuilt, origin.fabric(context))
    branches = _fitting_branches(context, toolkits)
    # A supported branch from any source beats an ended one from NVIDIA.
    attempts = [(row, source) for source in sources for row in branches if row.supported]
    attempts += [(row, source) for row in branches if not row.supported for source in sources]
    partial = {row.branch for row in branches for toolkit in toolkits if not runs_fully(str(row.branch), toolkit)}
    present = replaced and replaced.branch
    attempts.sort(key=lambda attempt: (attempt[0].branch in partial, attempt[0].branch != present))
    # Who only changes where a driver comes from expects no other version, whichever source has that.
    same = replaced.version if replaced and requested.driver == AUTO and requested.take_over else None
    first = [(row, source, True) for row, source in attempts if same and row.branch == attempts[0][0].branch == present]
    for row, source, only_the_same in (*first, *((row, source, False) for row, source in attempts)):
        for flavour in _flavours(context, row.branch, replaced):
            offered = _offered(context, replace(shape, source=source, branch=row.branch, kernel_modules=flavour))
            wanted = str(row.branch) if requested.driver == AUTO else requested.driver
            version = same if same in offered else None if only_the_same else newest_match(offered, wanted)
            if version:
                choice = DriverChoice(version, flavour, source, False, compute_only, prebuilt, shape.fabric)
                _explain(context, choice, row, toolkits)
                return choice
    raise _unavailable(context, sources, shape, toolkits)


def _offered(context: Context, kind: DriverKind) -> list[str]:
    """An installer is taken at its name's word, until it is opened."""
    requested = context.requested
    if requested.driver_src or kind.source == "runfile":
        return [requested.driver] if major(requested.driver) == kind.branch else []
    return context.available.driver_versions(kind)


def _flavours(context: Context, branch: int, replaced: DriverChoice | None = None) -> list[str]:
    order = ["open", "proprietary"] if branch >= OPEN_BY_DEFAULT_FROM else ["proprietary", "open"]
    if context.requested.kernel_modules != AUTO:
        order = [context.requested.kernel_modules]
    if replaced:
        order.sort(key=lambda flavour: flavour != replaced.kernel_modules)
    return [flavour for flavour in order if not flavour_objection(flavour, branch, context.targets)]


def _fitting_branches(context: Context, toolkits: list[CudaSeries]) -> list[Branch]:
    """The best first."""
    requested, targets = context.requested, context.targets
    driving = [row for row in context.catalog.drivers if not branch_objection(row.branch, targets)]
    if not driving or len({target.generation.kernel_modules for target in targets} - {None}) > 1:
        raise Refusal(
            f"No driver in the catalog drives the {context.gpu_names}" + (" together." if len(targets) > 1 else "."),
            "Take the oldest GPU out of this host, or bind it to vfio-pci.",
        )
    named = None if requested.driver == AUTO else major(requested.driver)
    if requested.kernel_modules != AUTO and (cause := flavour_objection(requested.kernel_modules, named, targets)):
        raise Conflict(cause, {"kernel_modules": AUTO})
    fitting = [row for row in driving if not any(context.driver_objection(str(row.branch), cuda) for cuda in toolkits)]
    if named is not None:
        other = {"driver": likely_driver(context, toolkits) or AUTO}
        if cause := branch_objection(named, targets):
            raise Conflict(cause, other)
        for toolkit in toolkits:
            if cause := context.driver_objection(requested.driver, toolkit):
                raise Conflict(cause, other, *ideas_for_driver(context, requested.driver, toolkit))
        return [row for row in fitting if row.branch == named]
    if not all(target.known for target in targets):
        return fitting[::-1]
    supported = [row for row in fitting if row.supported]
    if not toolkits:
        supported.sort(key=lambda row: not row.long_term)
    return supported + [row for row in reversed(fitting) if not row.supported]


def _unavailable(context: Context, sources: list[str], shape: DriverKind, toolkits: list[CudaSeries]) -> Unavailable:
    requested = context.requested
    offered = [
        version
        for row in context.catalog.drivers
        if not branch_objection(row.branch, context.targets)
        for source in sources
        for flavour in _flavours(context, row.branch)
        for version in _offered(context, replace(shape, source=source, branch=row.branch, kernel_modules=flavour))
    ]
    named = [option for option in ("source", "kernel_modules") if getattr(requested, option) != AUTO]
    ideas: list[Alternative] = [{option: AUTO} for option in named]
    ideas += [{"compute_only": False}] if shape.compute_only else []
    ideas += [{"prebuilt": False}] if shape.prebuilt else []
    needs = " with signed modules" * shape.prebuilt + " with a Fabric Manager" * bool(shape.fabric)
    if requested.driver != AUTO:
        wanted = requested.driver
        in_branch = [version for version in offered if major(version) == major(wanted)]
        offered = in_branch or offered
        ideas.insert(0, {"driver": str(major(wanted)) if in_branch else AUTO})
    else:
        wanted = " and ".join(f"for CUDA {row.version}" for row in toolkits) or "that fits"
        newest = max(offered, key=numbers, default=None)
        for toolkit in toolkits:
            if newest and context.driver_objection(newest, toolkit):
                ideas += ideas_for_driver(context, newest, toolkit)
    branches = {str(major(version)) for version in offered}
    has = listing(offered if len(branches) == 1 else branches)
    return Unavailable(
        f"There is no driver {wanted}{needs} for the {context.gpu_names} on {context.system_name}"
        f" in {' or '.join(_SOURCE_NAMES[source] for source in sources)}{f', only {has}' if has else ''}.",
        *ideas,
        advice="" if offered or not context.available.certain else "Check that the mirror is complete.",
    )


def _explain(context: Context, choice: DriverChoice, row: Branch, toolkits: list[CudaSeries]) -> None:
    if context.requested.driver != AUTO:
        why = "was asked for"
    elif not row.supported or not all(target.known for target in context.targets):
        why = f"is the newest on {context.system_name} for the {context.gpu_names}"
    elif toolkits:
        newest = max((toolkit.version for toolkit in toolkits), key=numbers)
        why = f"is the oldest supported branch on {context.system_name} for CUDA {newest}"
    else:
        kind = "long-term " if row.long_term else ""
        why = f"is the oldest supported {kind}branch on {context.system_name} for the {context.gpu_names}"
    context.reasons.append(f"Driver {row.branch} {why}, from {_SOURCE_NAMES[str(choice.source)]}.")
    other = "proprietary" if choice.kernel_modules == "open" else "open"
    forced = flavour_objection(other, row.branch, context.targets)
    origin = "NVIDIA's default for this branch" if context.requested.kernel_modules == AUTO else "as asked"
    context.reasons.append(forced or f"The kernel modules are the {choice.kernel_modules} ones, {origin}.")
    if not row.supported:
        context.warnings.append(f"NVIDIA does not list driver {row.branch} as supported, so expect no security fixes.")
    if choice.prebuilt:
        why = ", which Secure Boot trusts" if context.host.system.secure_boot else ""
        context.reasons.append(f"They come prebuilt and signed by Ubuntu{why}.")
    if choice.fabric:
        context.reasons.append("Fabric Manager comes at the driver's version, for the NVSwitches.")
