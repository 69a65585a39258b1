"""Which CUDA toolkits."""

from __future__ import annotations

from dataclasses import dataclass

from .._catalog.releases import CudaSeries, max_cuda_version
from .._errors import Refusal, Unavailable
from .._probe.model import Toolkit
from .._version import agree, major, numbers, series, starts_with
from .compatibility import driver_objection, runs_fully, toolkit_objection
from .context import Context
from .offer import listing, newest_match
from .typed import AUTO, NONE
from .wish import ToolkitWish


@dataclass(frozen=True)
class ToolkitChoice:
    version: str  # the bare series until an index or the host says more
    wish: ToolkitWish
    installed: Toolkit | None = None

    @property
    def path(self) -> str:
        return self.installed.path if self.installed else f"/usr/local/cuda-{series(self.version)}"


def least_series(context: Context, wished: ToolkitWish) -> CudaSeries:
    """The series that the driver must run for this wish: of a bare major, the oldest that these GPUs run."""
    rows = [row for row in context.catalog.toolkits if agree(row.version, wished.version)]
    if not rows:
        raise Refusal(f"There is no CUDA {wished.version}.", _nearest(context, wished.version))
    fitting = [row for row in rows if not toolkit_objection(row.version, context.targets, context.catalog)]
    if not fitting:
        cause = toolkit_objection(rows[0].version, context.targets, context.catalog)
        raise Refusal(str(cause), _nearest(context, wished.version))
    return fitting[0]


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
    if row and driver and not runs_fully(driver, row):
        context.warnings.append(
            f"Driver {driver} runs CUDA {row.version} only through minor-version compatibility:"
            f" compiling its PTX at run time fails. Driver {row.driver} or later runs all of it."
        )
    return choice


def _row(context: Context, version: str) -> CudaSeries | None:
    return next((row for row in context.catalog.toolkits if agree(row.version, version)), None)


def _fitting(context: Context) -> list[CudaSeries]:
    catalog = context.catalog
    return [row for row in catalog.toolkits if not toolkit_objection(row.version, context.targets, catalog)]


def _nearest(context: Context, wanted: str) -> str:
    fitting = [row.version for row in _fitting(context)]
    fitting = [version for version in fitting if version in context.expected.toolkit_versions()] or fitting
    below = [version for version in fitting if numbers(version) < numbers(wanted)]
    nearest = below[-1:] or fitting[:1]
    return f"Set cuda_toolkit_version to {nearest[0]} or auto." if nearest else "Set cuda_toolkit_version: none."


def _installed(context: Context, wished: ToolkitWish, driver: str | None) -> Toolkit | None:
    def fits(toolkit: Toolkit) -> bool:
        if not toolkit.version or toolkit.method == "conda":
            return False
        if wished.version != AUTO and not starts_with(toolkit.version, wished.version):
            return False
        row = _row(context, toolkit.version)
        objection = toolkit_objection(toolkit.version, context.targets, context.catalog) or (
            row and driver and driver_objection(driver, row)
        )
        if objection and toolkit.default and wished.version == AUTO:
            context.warnings.append(f"{objection} It stays the default toolkit until a list names another first.")
        return not objection

    fitting = [toolkit for toolkit in context.host.toolkits if fits(toolkit)]
    return max(fitting, key=lambda toolkit: (toolkit.default, numbers(toolkit.version or "")), default=None)


def _named(context: Context, wished: ToolkitWish, driver: str | None) -> ToolkitChoice:
    runnable = [row for row in _fitting(context) if not (driver and driver_objection(driver, row))]
    rows = [row for row in runnable if agree(row.version, wished.version)]
    if not rows:
        cause = driver_objection(str(driver), least_series(context, wished))
        native = max_cuda_version(str(driver), tuple(runnable))
        raise Refusal(str(cause), f"Set cuda_toolkit_version to {native or 'none'}, or move to a newer driver.")
    rows.sort(key=lambda row: (not driver or runs_fully(driver, row), numbers(row.version)), reverse=True)
    if "toolkit" not in context.wish.manage:
        return ToolkitChoice(rows[0].version, wished)
    offered = context.offer.toolkit_versions()
    for row in rows:
        version = newest_match(offered, max(wished.version, row.version, key=len))
        if version:
            choice = ToolkitChoice(version, wished)
            _refuse_overwriting(context, choice)
            context.reasons.append(f"CUDA {version} was asked for.")
            if numbers(newest_match(offered, row.version) or "") > numbers(version):
                context.warnings.append(f"CUDA {version} pins the meta package; its components may be newer.")
            return choice
    usable = [version for version in offered if any(agree(version, row.version) for row in runnable)]
    choices = listing(
        [version for version in usable if series(version) == series(wished.version)] or map(series, usable)
    )
    raise Unavailable(
        f"The repository for {context.system_name} has no CUDA {wished.version}.",
        f"Set cuda_toolkit_version to one of {choices}." if choices else "Set cuda_toolkit_version: none.",
    )


def _automatic(context: Context, wished: ToolkitWish, driver: str | None) -> ToolkitChoice | None:
    if not context.targets:
        return None
    rows = [row for row in reversed(_fitting(context)) if not driver or runs_fully(driver, row)]
    if context.wish.cudnn not in (AUTO, NONE):  # a named cuDNN moves the toolkit to one that it is built for
        builds = [row.cuda_majors for row in context.catalog.cudnn if agree(series(row.version), context.wish.cudnn)]
        rows = [row for row in rows if any(major(row.version) in majors for majors in builds)] or rows
    bound = f"the {context.gpu_names}" + (f" and driver {driver}" if driver else "")
    if not any(row.version in context.expected.toolkit_versions() for row in rows):
        context.warnings.append(f"No CUDA package for {context.system_name} fully fits {bound}, so none is installed.")
        return None
    offered = context.offer.toolkit_versions()
    for row in rows:
        if version := newest_match(offered, row.version):
            choice = ToolkitChoice(version, wished)
            _refuse_overwriting(context, choice)
            context.reasons.append(f"CUDA {row.version} is the newest on {context.system_name} for {bound}.")
            return choice
    raise Unavailable(
        f"The repository has no CUDA toolkit for {bound}; {rows[0].version} was expected.",
        "Check that the mirror is complete, or set cuda_toolkit_version: none.",
    )


def _refuse_overwriting(context: Context, choice: ToolkitChoice) -> None:
    for toolkit in context.host.toolkits:
        if toolkit.path == choice.path and toolkit.method != "package":
            raise Refusal(
                f"{toolkit.path} holds CUDA {toolkit.version}, which did not come from packages,"
                f" and the packages of {choice.version} would overwrite it.",
                f"Set cuda_toolkit_version to {series(choice.version)} to keep it, or remove it first.",
            )
