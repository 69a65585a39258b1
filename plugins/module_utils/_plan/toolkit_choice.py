"""Which CUDA toolkits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from .._catalog.releases import CudaSeries
from .._catalog.runfiles import find_runfile
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.requested_stack import RequestedToolkit
from .._probe.model import Toolkit
from .._version import agree, major, numbers, series, starts_with
from .available import listing, newest_match
from .compatibility import branch_objection, runs_fully, toolkit_objection
from .conflict import Alternative, Conflict, Unavailable
from .context import Context
from .glibc import UNAFFECTED_METHODS, WITHOUT_HOST_HEADERS
from .installed import is_unpacked_by_others

_FIRST_ARCHIVE = (11, 4)  # of NVIDIA's redistributable manifests


@dataclass(frozen=True)
class ToolkitChoice:
    version: str  # the bare series until an index or the host says more
    requested: RequestedToolkit
    installed: Toolkit | None = None
    compat: bool = False  # it runs through cuda-compat
    method: str | None = "package"

    @property
    def path(self) -> str:
        if self.installed:
            return self.installed.path
        return self.requested.placement.prefix or f"/usr/local/cuda-{series(self.version)}"


def least_series(context: Context, wanted: RequestedToolkit) -> CudaSeries:
    """The series that the driver must run. For a major version alone, it is the oldest that these GPUs run."""
    fitting = [row for row in context.toolkits if agree(row.version, wanted.version)]
    if fitting:
        return next((row for row in fitting if context.can_have(wanted, row)), fitting[0])
    known = context.catalog.toolkit_row(wanted.version)
    cause = toolkit_objection(known.version, context.targets) if known else f"There is no CUDA {wanted.version}."
    raise Conflict(str(cause), _nearest(context, wanted.version, _packaged(context, context.compiling(wanted))))


def ideas_for_driver(context: Context, driver: str, toolkit: CudaSeries) -> list[Alternative]:
    """For a toolkit that this driver cannot run."""
    runnable = _packaged(context, (row for row in context.compiling(RequestedToolkit(AUTO)) if runs_fully(driver, row)))
    compat = [{"compat": True}] if context.compat_allowed(driver, toolkit) else []
    return [_nearest(context, toolkit.version, runnable), *compat]


def choose_toolkit(context: Context, wanted: RequestedToolkit, driver: str | None) -> ToolkitChoice | None:
    installed = _installed(context, wanted, driver)
    if installed and installed.version:
        context.reasons.append(f"CUDA {installed.version} is installed in {installed.path} and fits, so it stays.")
        choice: ToolkitChoice | None = ToolkitChoice(installed.version, wanted, installed, method=installed.method)
        clash = context.glibc_objection(wanted, installed.version)
        if clash and installed.method not in UNAFFECTED_METHODS:
            context.warnings.append(f"{clash} The one in {installed.path} stays, and works only with patched headers.")
    elif wanted.version != AUTO:
        choice = _named(context, wanted, driver)
    else:
        choice = _automatic(context, wanted, driver) if "toolkit" in context.requested.manage else None
    row = context.catalog.toolkit_row(choice.version) if choice else None
    if choice is None or row is None:
        return choice
    gcc = context.system.gcc
    if not choice.installed and choice.method != "conda" and row.max_gcc and gcc and gcc > row.max_gcc:
        context.reasons.append(
            f"The gcc {gcc} of {context.system_name} is too new for CUDA {row.version},"
            f" which gets gcc {row.max_gcc} or older for itself."
        )
    context.warnings.extend(
        f"CUDA {row.version} predates the {target}, so it builds for an older capability, which also runs there."
        for target in context.targets
        if target.known and numbers(row.version) < numbers(target.generation.first_cuda)
    )
    if context.requested.compat and context.compat_allowed(driver, row):
        context.warnings.append(
            f"Driver {driver} runs CUDA {row.version} through cuda-compat:"
            f" jobs need /usr/local/cuda-{row.version}/compat on their LD_LIBRARY_PATH."
        )
        return replace(choice, compat=True)
    warn_of_minor_compatibility(context, driver, row)
    return choice


def warn_of_minor_compatibility(context: Context, driver: str | None, row: CudaSeries) -> None:
    if driver and not runs_fully(driver, row):
        remedy = ""
        if not branch_objection(major(row.driver), context.targets):
            compat = ", and so does this one with cuda_toolkit_compat: true" * context.compat_allowed(driver, row)
            remedy = f" Driver {row.driver} or later runs all of it{compat}."
        context.warnings.append(
            f"Driver {driver} runs CUDA {row.version} only through minor-version compatibility:"
            f" compiling its PTX at run time fails.{remedy}"
        )


def _packaged(context: Context, rows: Iterable[CudaSeries]) -> list[str]:
    expected = context.expected.toolkit_versions()
    return [row.version for row in rows if row.version in expected]


def _nearest(context: Context, wanted: str, choices: list[str]) -> Alternative:
    """The requested toolkits, with the nearest of `choices` in place of `wanted`."""
    choices = sorted(choices, key=numbers)
    nearest = [version for version in choices if numbers(version) < numbers(wanted)][-1:] or choices[:1]
    versions = [
        version
        for entry in context.requested.named_toolkits
        for version in (nearest if agree(entry.version, wanted) else [entry.version])
    ]
    versions = list({series(version): version for version in versions}.values())
    return {"cuda": versions if len(versions) > 1 else (versions or nearest or [NONE])[0]}


def _installed(context: Context, wanted: RequestedToolkit, driver: str | None) -> Toolkit | None:
    prefix, method = wanted.placement.prefix, wanted.placement.method
    claimed = {entry.placement.prefix for entry in context.requested.toolkits}
    if prefix and "toolkit" not in context.requested.manage:  # a cuDNN has to fit whatever is in its cuda_home
        there = next((toolkit for toolkit in context.host.toolkits if toolkit.path == prefix), None)
        if there and there.version and wanted.version != AUTO and not agree(there.version, wanted.version):
            raise Refusal(f"{prefix} holds CUDA {there.version}, not {wanted.version}.", "Leave the CUDA version out.")
        return there

    def in_place(toolkit: Toolkit) -> bool:
        if prefix:
            return toolkit.path == prefix
        by_method = method == AUTO or (method == toolkit.method and not is_unpacked_by_others(toolkit))
        return toolkit.system_wide and toolkit.path not in claimed and (_at_home(toolkit) or by_method)

    def fits(toolkit: Toolkit) -> bool:
        if not toolkit.version or not in_place(toolkit):
            return False
        if wanted.version != AUTO and not starts_with(toolkit.version, wanted.version):
            return False
        if not toolkit.nvcc and context.glibc_objection(wanted, toolkit.version):
            return False  # keeping it would add the compiler
        row = context.catalog.toolkit_row(toolkit.version)
        objection = toolkit_objection(toolkit.version, context.targets)
        if row and not objection:
            objection = context.driver_objection(driver, row)
        if objection and toolkit.default and wanted.version == AUTO:
            context.warnings.append(f"{objection} It stays the default toolkit until a list names another first.")
        return not objection

    fitting = [toolkit for toolkit in context.host.toolkits if fits(toolkit)]
    return max(fitting, key=lambda row: (row.default, _at_home(row), numbers(row.version or "")), default=None)


def _at_home(toolkit: Toolkit) -> bool:
    return toolkit.path == f"/usr/local/cuda-{series(str(toolkit.version))}"


def _named(context: Context, wanted: RequestedToolkit, driver: str | None) -> ToolkitChoice:
    runnable = [row for row in context.toolkits if not context.driver_objection(driver, row)]
    rows = [row for row in runnable if agree(row.version, wanted.version)]
    if not rows:
        least = least_series(context, wanted)
        raise Conflict(str(context.driver_objection(driver, least)), *ideas_for_driver(context, str(driver), least))
    rows.sort(key=lambda row: (not driver or runs_fully(driver, row), numbers(row.version)), reverse=True)
    if "toolkit" not in context.requested.manage:
        return ToolkitChoice(rows[0].version, wanted, method=_likely_method(context, wanted))
    compiling = [row for row in context.compiling(wanted) if row in runnable]
    if not any(row in compiling for row in rows):
        raise Conflict(
            str(context.glibc_objection(wanted, rows[0].version)),
            _nearest(context, wanted.version, _packaged(context, compiling) or [row.version for row in compiling]),
            _nearest(context, wanted.version, _packaged(context, context.compiling(wanted))),
            advice=WITHOUT_HOST_HEADERS,
        )
    rows = [row for row in rows if row in compiling]
    derived = wanted.for_framework if not context.requested.named_toolkits else None
    why = f"is the one for {derived}" if derived else "was asked for"
    by_package = _may_be_package(context, wanted)
    offered = context.available.toolkit_versions() if by_package else []
    for row in rows:
        if version := newest_match(offered, max(wanted.version, row.version, key=len)):
            context.reasons.append(f"CUDA {version} {why}.")
            return _beside_the_others(context, ToolkitChoice(version, wanted))
    version = max(wanted.version, rows[0].version, key=len)
    if wanted.placement.method != "package" or not by_package:
        context.reasons.append(f"CUDA {version} {why}.")
        return _by_other_method(context, wanted, version)
    usable = [version for version in offered if any(agree(version, row.version) for row in compiling)]
    choices = [version for version in usable if series(version) == series(wanted.version)] or [*map(series, usable)]
    raise Unavailable(
        f"The repository for {context.system_name} has no CUDA {wanted.version}"
        f"{f', only {listing(choices)}' if choices else ''}.",
        _nearest(context, wanted.version, choices),
        advice="Leave method out, to get it from NVIDIA's archives or runfile.",
    )


def _may_be_package(context: Context, wanted: RequestedToolkit) -> bool:
    """From the network repository."""
    placement = wanted.placement
    is_plain = placement.method in (AUTO, "package") and not placement.prefix and not placement.src
    return is_plain and context.system.has_packages


def _likely_method(context: Context, wanted: RequestedToolkit) -> str:
    """For a toolkit that is not ours to install, and is not there yet."""
    if wanted.placement.method != AUTO:
        return wanted.placement.method
    return "archive" if wanted.placement.prefix or not context.system.has_packages else "package"


def _by_other_method(context: Context, wanted: RequestedToolkit, version: str) -> ToolkitChoice:
    placement = wanted.placement
    method = placement.method
    if method == "package" and not context.system.has_packages:
        raise Refusal(f"{context.without_packages}.", "Leave method and src out, to get CUDA from NVIDIA's archives.")
    if method == AUTO:
        method = "archive" if numbers(version) >= _FIRST_ARCHIVE else "runfile"
        why = "Packages take no prefix" if placement.prefix else f"The repository for {context.system_name} lacks it"
        why = why if context.system.has_packages else context.without_packages
        source = "redistributable archives" if method == "archive" else "runfile"
        context.expect("toolkit", version, f"{why}, so CUDA {version} comes from NVIDIA's {source}.")
    if method == "runfile" and not placement.src and not find_runfile(version, str(context.host.system.architecture)):
        raise Conflict(
            f"The catalog has no checksum for a runfile of CUDA {version} on {context.host.system.architecture}.",
            _nearest(context, wanted.version, _packaged(context, context.compiling(wanted))),
            advice="Give the runfile as src, with its checksum.",
        )
    return _beside_the_others(context, ToolkitChoice(version, wanted, method=method))


def _automatic(context: Context, wanted: RequestedToolkit, driver: str | None) -> ToolkitChoice | None:
    if not context.targets:
        return None
    rows = [row for row in reversed(context.toolkits) if not driver or runs_fully(driver, row)]
    if context.requested.cudnn not in (AUTO, NONE):  # a named cuDNN moves the toolkit to one that it is built for
        cudnn = (row for row in context.catalog.cudnn if agree(series(row.version), context.requested.cudnn))
        majors = {cuda_major for row in cudnn for cuda_major in row.cuda_majors}
        rows = [row for row in rows if major(row.version) in majors] or rows
    bound = f"the {context.gpu_names}" + (f" and driver {driver}" if driver else "")
    if not rows:
        context.warnings.append(f"No CUDA toolkit fully fits {bound}, so none is installed.")
        return None
    compiling = context.compiling(wanted)
    if rows[0] not in compiling:
        context.warnings.append(
            f"{context.glibc_objection(wanted, rows[0].version)} No later one fully fits {bound}, so no toolkit is"
            f" installed. Containers and frameworks' wheels need none. {WITHOUT_HOST_HEADERS}"
        )
        return None
    rows = [row for row in rows if row in compiling]
    any_method = wanted.placement.method == AUTO
    if _may_be_package(context, wanted) and (_packaged(context, rows) or not any_method):
        offered = context.available.toolkit_versions()
        for row in rows:
            if version := newest_match(offered, row.version):
                context.reasons.append(f"CUDA {row.version} is the newest on {context.system_name} for {bound}.")
                return _beside_the_others(context, ToolkitChoice(version, wanted))
        # The repository may begin with a later series than the catalog expects.
        if not (any_method and offered and rows[0].version == context.system.first_cuda):
            cause = f"The repository has no CUDA toolkit for {bound}; {rows[0].version} was expected."
            raise Unavailable(cause, {"cuda": NONE}, advice="Check that the mirror is complete.")
    context.reasons.append(f"CUDA {rows[0].version} is the newest for {bound}.")
    return _by_other_method(context, wanted, rows[0].version)


def _beside_the_others(context: Context, choice: ToolkitChoice) -> ToolkitChoice:
    for toolkit in context.host.toolkits:
        if toolkit.path == choice.path and (toolkit.method != choice.method or is_unpacked_by_others(toolkit)):
            same_method = toolkit.method == choice.method
            origin = "someone else unpacked" if same_method else f"did not come by the method {choice.method}"
            raise Conflict(
                f"{choice.path} holds CUDA {toolkit.version}, which {origin}, and {choice.version} would overwrite it.",
                _nearest(context, choice.version, [series(choice.version)]),
                advice="Remove it first.",
            )
    return choice
