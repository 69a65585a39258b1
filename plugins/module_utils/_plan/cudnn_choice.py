"""Which cuDNN for each toolkit."""

from __future__ import annotations

from dataclasses import dataclass

from .._catalog.releases import CudnnRelease
from .._errors import Refusal, Unavailable
from .._probe.model import Cudnn
from .._version import agree, major, numbers, series
from .compatibility import cudnn_objection, driver_objection, toolkit_objection
from .context import Context
from .offer import listing, newest_match
from .toolkit_choice import ToolkitChoice
from .typed import AUTO, NONE


@dataclass(frozen=True)
class CudnnChoice:
    version: str
    cuda_major: int
    named: bool
    installed: Cudnn | None = None


def choose_cudnn(
    context: Context, wanted: str, toolkit: ToolkitChoice | None, driver: str | None, earlier: list[CudnnChoice]
) -> CudnnChoice | None:
    """`earlier` holds the choices for the toolkits before this one, since packages allow one build of each major."""
    if wanted == NONE or (wanted == AUTO and not context.targets):
        return None
    named = wanted != AUTO
    cuda_majors = [major(toolkit.version)] if toolkit else _runnable_majors(context, driver)
    for choice in earlier:
        if choice.cuda_major in cuda_majors and (not named or agree(choice.version, wanted)):
            return choice
    rows = _fitting(context, wanted, cuda_majors)
    if kept := _installed(context, wanted, cuda_majors, toolkit):
        context.reasons.append(f"cuDNN {kept.version} is installed and fits, so it stays.")
        return kept
    fresh = _fresh(context, wanted, rows)
    if fresh is None:
        return None
    if rival := _rival(context, fresh, earlier):
        cause = f"Packages allow one cuDNN {major(fresh.version)} on a host, and {rival} has that place."
        if named:
            raise Refusal(cause, "Keep one: remove the other, or map this toolkit to none in cudnn_version.")
        context.warnings.append(f"{cause} No cuDNN is installed for CUDA {fresh.cuda_major}.")
        return None
    why = "was asked for" if named else f"is the newest for CUDA {fresh.cuda_major} and the {context.gpu_names}"
    context.reasons.append(f"cuDNN {fresh.version} {why}.")
    return fresh


def _runnable_majors(context: Context, driver: str | None) -> list[int]:
    return sorted(
        {
            major(row.version)
            for row in context.catalog.toolkits
            if not toolkit_objection(row.version, context.targets, context.catalog)
            and not (driver and driver_objection(driver, row))
        },
        reverse=True,
    )


def _fitting(context: Context, wanted: str, cuda_majors: list[int]) -> list[tuple[int, CudnnRelease]]:
    """The best first."""
    fitting = [
        (cuda_major, row)
        for cuda_major in cuda_majors
        for row in reversed(context.catalog.cudnn)
        if not cudnn_objection(row, cuda_major, context.targets)
    ]
    if wanted == AUTO:
        return fitting
    matching = [(cuda_major, row) for cuda_major, row in fitting if agree(series(row.version), wanted)]
    if matching:
        return matching
    fix = f'Set cudnn_version to "{series(fitting[0][1].version)}" or auto.' if fitting else "Set cudnn_version: none."
    known = [row for row in context.catalog.cudnn if agree(series(row.version), wanted)]
    if not known:
        raise Refusal(f"There is no cuDNN {wanted}.", fix)
    cause = cudnn_objection(known[-1], cuda_majors[0] if cuda_majors else None, context.targets)
    raise Refusal(cause or f"The driver runs no CUDA that cuDNN {wanted} is built for.", fix)


def _installed(
    context: Context, wanted: str, cuda_majors: list[int], toolkit: ToolkitChoice | None
) -> CudnnChoice | None:
    for copy in sorted(context.host.cudnn, key=lambda copy: numbers(copy.version or ""), reverse=True):
        in_reach = copy.path.startswith(("/usr/lib", *([toolkit.path + "/"] if toolkit else [])))
        if not (copy.version and in_reach and cuda_majors and copy.cuda_major in (*cuda_majors, None)):
            continue
        row = next((row for row in context.catalog.cudnn if series(row.version) == series(copy.version)), None)
        objection = row and cudnn_objection(row, None, context.targets)
        if objection and wanted == AUTO and copy.method == "package":
            raise Refusal(
                f"The installed cuDNN does not fit. {objection}",
                "Name the version to change it to in cudnn_version, or set cudnn_version: none.",
            )
        if not objection and (wanted == AUTO or agree(copy.version, wanted)):
            return CudnnChoice(copy.version, copy.cuda_major or cuda_majors[0], wanted != AUTO, copy)
    return None


def _fresh(context: Context, wanted: str, rows: list[tuple[int, CudnnRelease]]) -> CudnnChoice | None:
    named = wanted != AUTO
    if not named and not any(row.version in context.expected.cudnn_versions(cuda_major) for cuda_major, row in rows):
        context.warnings.append(f"No cuDNN package for {context.system_name} fits this host, so none is installed.")
        return None
    offered = {cuda_major: context.offer.cudnn_versions(cuda_major) for cuda_major in dict(rows)}
    for cuda_major, row in rows:
        exact = named and len(numbers(wanted)) > 2
        if version := newest_match(offered[cuda_major], wanted if exact else series(row.version)):
            return CudnnChoice(version, cuda_major, named)
    usable = [
        version
        for cuda_major, row in _fitting(context, AUTO, list(offered))
        for version in offered[cuda_major]
        if agree(version, series(row.version))
    ]
    raise Unavailable(
        f"The repository for {context.system_name} has no cuDNN {wanted if named else 'that fits'}"
        f" for CUDA {rows[0][0]}.",
        f"Set cudnn_version to one of {listing(usable)}."
        if usable
        else "Check that the mirror is complete, or set cudnn_version: none.",
    )


def _rival(context: Context, fresh: CudnnChoice, earlier: list[CudnnChoice]) -> str | None:
    """The build that holds the same library name, and that this wish does not simply change the version of."""
    rivals = [(choice.version, choice.cuda_major) for choice in earlier]
    rivals += [
        (copy.version, copy.cuda_major)
        for copy in context.host.cudnn
        if copy.method == "package" and copy.version and copy.cuda_major and copy.cuda_major != fresh.cuda_major
    ]
    same_major = (f"{version} for CUDA {cuda}" for version, cuda in rivals if major(version) == major(fresh.version))
    return next(same_major, None)
