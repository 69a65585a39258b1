"""Which CUDA toolkits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from .._catalog.releases import CudaSeries
from .._probe.model import Toolkit
from .._version import agree, major, numbers, series, starts_with
from .compatibility import branch_objection, runs_fully, toolkit_objection
from .conflict import Alternative, Conflict, Unavailable
from .context import Context
from .offer import listing, newest_match
from .typed import AUTO, NONE
from .wish import ToolkitWish

_FIRST_ARCHIVE = (11, 4)  # of NVIDIA's redistributable manifests


@dataclass(frozen=True)
class ToolkitChoice:
    version: str  # the bare series until an index or the host says more
    wish: ToolkitWish
    installed: Toolkit | None = None
    compat: bool = False  # it runs through cuda-compat

    @property
    def path(self) -> str:
        return self.installed.path if self.installed else f"/usr/local/cuda-{series(self.version)}"


def least_series(context: Context, wished: ToolkitWish) -> CudaSeries:
    """The series that the driver must run for this wish: of a bare major, the oldest that these GPUs run."""
    fitting = next((row for row in context.toolkits if agree(row.version, wished.version)), None)
    if fitting:
        return fitting
    known = next((row for row in context.catalog.toolkits if agree(row.version, wished.version)), None)
    cause = toolkit_objection(known.version, context.targets) if known else f"There is no CUDA {wished.version}."
    raise Conflict(str(cause), _nearest(context, wished.version, _packaged(context, context.toolkits)))


def ideas_for_driver(context: Context, driver: str, toolkit: CudaSeries) -> list[Alternative]:
    """For a toolkit that this driver cannot run."""
    runnable = _packaged(context, (row for row in context.toolkits if runs_fully(driver, row)))
    compat = [{"compat": True}] if context.compat_allowed(driver, toolkit) else []
    return [_nearest(context, toolkit.version, runnable), *compat]


def choose_toolkit(context: Context, wished: ToolkitWish, driver: str | None) -> ToolkitChoice | None:
    installed = _installed(context, wished, driver)
    if installed and installed.version:
        context.reasons.append(f"CUDA {installed.version} is installed in {installed.path} and fits, so it stays.")
        choice: ToolkitChoice | None = ToolkitChoice(installed.version, wished, installed)
    elif wished.version != AUTO:
        choice = _named(context, wished, driver)
    else:
        choice = _automatic(context, wished, driver) if "toolkit" in context.wish.manage else None
    row = _row(context, choice.version) if choice else None
    if choice is None or row is None:
        return choice
    if not choice.installed and (compiler := _compiler(context, row)):
        context.warnings.append(
            f"The gcc {context.system.gcc} of {context.system_name} is too new for CUDA {row.version}: use {compiler}."
        )
    context.warnings.extend(
        f"CUDA {row.version} predates the {target}, so it builds for an older capability, which also runs there."
        for target in context.targets
        if target.known and numbers(row.version) < numbers(target.generation.first_cuda)
    )
    if context.wish.compat and context.compat_allowed(driver, row):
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


def _row(context: Context, version: str) -> CudaSeries | None:
    return next((row for row in context.catalog.toolkits if agree(row.version, version)), None)


def _packaged(context: Context, rows: Iterable[CudaSeries]) -> list[str]:
    expected = context.expected.toolkit_versions()
    return [row.version for row in rows if row.version in expected]


def _nearest(context: Context, wanted: str, choices: list[str]) -> Alternative:
    """The wish's toolkits, with the nearest of `choices` in place of `wanted`."""
    choices = sorted(choices, key=numbers)
    nearest = [version for version in choices if numbers(version) < numbers(wanted)][-1:] or choices[:1]
    versions = [
        version
        for entry in context.wish.named_toolkits
        for version in (nearest if agree(entry.version, wanted) else [entry.version])
    ]
    versions = list({series(version): version for version in versions}.values())
    return {"cuda": versions if len(versions) > 1 else (versions or nearest or [NONE])[0]}


def _compiler(context: Context, row: CudaSeries) -> str | None:
    too_new = row.max_gcc and context.system.gcc and context.system.gcc > row.max_gcc
    return f"gcc {row.max_gcc}, named in NVCC_CCBIN or with -ccbin" if too_new else None


def _other_method(context: Context, row: CudaSeries) -> str:
    method = "redistributable archives or runfile" if numbers(row.version) >= _FIRST_ARCHIVE else "runfile"
    compiler = _compiler(context, row)
    return (
        f"Install CUDA {row.version} from NVIDIA's {method} into /usr/local/cuda-{row.version} yourself"
        f"{f', with {compiler}' if compiler else ''}: this release installs packages only, and then keeps it."
    )


def _installed(context: Context, wished: ToolkitWish, driver: str | None) -> Toolkit | None:
    def fits(toolkit: Toolkit) -> bool:
        if not toolkit.version or toolkit.method == "conda":
            return False
        if wished.version != AUTO and not starts_with(toolkit.version, wished.version):
            return False
        row = _row(context, toolkit.version)
        objection = toolkit_objection(toolkit.version, context.targets) or (
            row and context.driver_objection(driver, row)
        )
        if objection and toolkit.default and wished.version == AUTO:
            context.warnings.append(f"{objection} It stays the default toolkit until a list names another first.")
        return not objection

    fitting = [toolkit for toolkit in context.host.toolkits if fits(toolkit)]
    return max(fitting, key=lambda toolkit: (toolkit.default, numbers(toolkit.version or "")), default=None)


def _named(context: Context, wished: ToolkitWish, driver: str | None) -> ToolkitChoice:
    runnable = [row for row in context.toolkits if not context.driver_objection(driver, row)]
    rows = [row for row in runnable if agree(row.version, wished.version)]
    if not rows:
        least = least_series(context, wished)
        raise Conflict(str(context.driver_objection(driver, least)), *ideas_for_driver(context, str(driver), least))
    rows.sort(key=lambda row: (not driver or runs_fully(driver, row), numbers(row.version)), reverse=True)
    if "toolkit" not in context.wish.manage:
        return ToolkitChoice(rows[0].version, wished)
    derived = wished.for_framework if not context.wish.named_toolkits else None
    why = f"is the one for {derived}" if derived else "was asked for"
    offered = context.offer.toolkit_versions()
    for row in rows:
        if version := newest_match(offered, max(wished.version, row.version, key=len)):
            context.reasons.append(f"CUDA {version} {why}.")
            if numbers(newest_match(offered, row.version) or "") > numbers(version):
                context.warnings.append(f"CUDA {version} pins the meta package; its components may be newer.")
            return _beside_the_others(context, ToolkitChoice(version, wished))
    lacking = f"The repository for {context.system_name} has no CUDA {wished.version}"
    if not context.offer.certain:
        context.reasons.append(f"CUDA {rows[0].version} {why}.")
        context.warnings.append(f"{lacking}. {_other_method(context, rows[0])}")
        return ToolkitChoice(max(wished.version, rows[0].version, key=len), wished)
    usable = [version for version in offered if any(agree(version, row.version) for row in runnable)]
    choices = [version for version in usable if series(version) == series(wished.version)] or [*map(series, usable)]
    raise Unavailable(
        f"{lacking}{f' for {derived}' if derived else ''}{f', only {listing(choices)}' if choices else ''}.",
        {"cuda": NONE} if derived else None,
        _nearest(context, wished.version, choices),
        advice=_other_method(context, rows[0]),
    )


def _automatic(context: Context, wished: ToolkitWish, driver: str | None) -> ToolkitChoice | None:
    if not context.targets:
        return None
    rows = [row for row in reversed(context.toolkits) if not driver or runs_fully(driver, row)]
    if context.wish.cudnn not in (AUTO, NONE):  # a named cuDNN moves the toolkit to one that it is built for
        builds = [row.cuda_majors for row in context.catalog.cudnn if agree(series(row.version), context.wish.cudnn)]
        rows = [row for row in rows if any(major(row.version) in majors for majors in builds)] or rows
    bound = f"the {context.gpu_names}" + (f" and driver {driver}" if driver else "")
    if not _packaged(context, rows):
        context.warnings.append(
            f"No CUDA package for {context.system_name} fully fits {bound}, so none is installed."
            + (f" {_other_method(context, rows[0])}" if rows else "")
        )
        return None
    offered = context.offer.toolkit_versions()
    for row in rows:
        if version := newest_match(offered, row.version):
            context.reasons.append(f"CUDA {row.version} is the newest on {context.system_name} for {bound}.")
            return _beside_the_others(context, ToolkitChoice(version, wished))
    raise Unavailable(
        f"The repository has no CUDA toolkit for {bound}; {rows[0].version} was expected.",
        {"cuda": NONE},
        advice="Check that the mirror is complete.",
    )


def _beside_the_others(context: Context, choice: ToolkitChoice) -> ToolkitChoice:
    for toolkit in context.host.toolkits:
        if toolkit.path == choice.path and toolkit.method != "package":
            raise Conflict(
                f"{toolkit.path} holds CUDA {toolkit.version}, which did not come from packages,"
                f" and the packages of {choice.version} would overwrite it.",
                _nearest(context, choice.version, [series(choice.version)]),
                advice="Remove it first.",
            )
    return choice
