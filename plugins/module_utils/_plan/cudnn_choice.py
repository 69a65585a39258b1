"""Which cuDNN for each toolkit."""

from __future__ import annotations

from dataclasses import dataclass

from .._catalog.releases import CudnnRelease
from .._probe.model import Cudnn
from .._version import agree, major, numbers, series
from .compatibility import cudnn_objection
from .conflict import Conflict, Unavailable
from .context import Context
from .offer import listing, newest_match
from .toolkit_choice import ToolkitChoice
from .typed import AUTO, NONE

Builds = list[tuple[int, CudnnRelease]]  # CUDA major and release, the best first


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
    least = toolkit.wish.framework_cudnn if toolkit and not named else None
    accepted = str(major(least)) if least else wanted  # any installed release of a framework's major will do
    cuda_majors = [major(toolkit.version)] if toolkit else _runnable_majors(context, driver)
    for choice in earlier:
        if choice.cuda_major in cuda_majors and (accepted == AUTO or agree(choice.version, accepted)):
            return choice
    builds = _named_builds(context, wanted, cuda_majors) if named else _builds(context, cuda_majors)
    if kept := _installed(context, accepted, named, cuda_majors, toolkit):
        if toolkit and least and numbers(kept.version)[:2] < numbers(least)[:2]:
            older = (
                f"The installed cuDNN {kept.version} is older than the {series(least)} of {toolkit.wish.for_framework}."
            )
            if toolkit.wish.framework_loads_it:
                raise Conflict(older, {"cudnn": series(least)})
            context.warnings.append(f"{older} It stays, since the wheel brings its own.")
        else:
            context.reasons.append(f"cuDNN {kept.version} is installed and fits, so it stays.")
        return kept
    fresh = _for_framework(context, least, builds) if least else _fresh(context, wanted, builds)
    if fresh is None:
        return None
    if rival := _rival(context, fresh, earlier):
        cause = f"Packages allow one cuDNN {major(fresh.version)} on a host, and {rival} has that place."
        if named:
            raise Conflict(
                cause, {"cudnn": AUTO}, advice="Remove the other, or map one toolkit to none in cudnn_version."
            )
        context.warnings.append(f"{cause} No cuDNN is installed for CUDA {fresh.cuda_major}.")
        return None
    why = "was asked for" if named else f"is the newest for CUDA {fresh.cuda_major} and the {context.gpu_names}"
    if toolkit and least:
        why = f"is the {'one' if agree(fresh.version, least) else 'nearest that fits'} for {toolkit.wish.for_framework}"
    context.reasons.append(f"cuDNN {fresh.version} {why}.")
    return fresh


def _runnable_majors(context: Context, driver: str | None) -> list[int]:
    return sorted(
        {major(row.version) for row in context.toolkits if not context.driver_objection(driver, row)}, reverse=True
    )


def _builds(context: Context, cuda_majors: list[int]) -> Builds:
    return [
        (cuda_major, row)
        for cuda_major in cuda_majors
        for row in reversed(context.catalog.cudnn)
        if cuda_major in row.cuda_majors and not cudnn_objection(row, None, context.targets)
    ]


def _nearest(wanted: str, versions: list[str]) -> str:
    versions = sorted(versions, key=numbers)
    return next(iter([version for version in versions if numbers(version) < numbers(wanted)][-1:] or versions), NONE)


def _named_builds(context: Context, wanted: str, cuda_majors: list[int]) -> Builds:
    builds = _builds(context, cuda_majors)
    if matching := [(cuda_major, row) for cuda_major, row in builds if agree(series(row.version), wanted)]:
        return matching
    known = [row for row in context.catalog.cudnn if agree(series(row.version), wanted)]
    cause = f"There is no cuDNN {wanted}."
    if known:
        objection = cudnn_objection(known[-1], cuda_majors[0] if cuda_majors else None, context.targets)
        cause = objection or f"The driver runs no CUDA that cuDNN {wanted} is built for."
    packaged = [series(row.version) for _, row in builds if numbers(row.version) >= numbers(context.system.first_cudnn)]
    raise Conflict(cause, {"cudnn": _nearest(wanted, packaged)}, {"cudnn": AUTO})


def _installed(
    context: Context, accepted: str, named: bool, cuda_majors: list[int], toolkit: ToolkitChoice | None
) -> CudnnChoice | None:
    for copy in sorted(context.host.cudnn, key=lambda copy: numbers(copy.version or ""), reverse=True):
        in_reach = copy.path.startswith(("/usr/lib", *([toolkit.path + "/"] if toolkit else [])))
        if not (copy.version and in_reach and cuda_majors) or copy.method in ("pip", "conda"):
            continue
        if copy.cuda_major not in (*cuda_majors, None) or not (accepted == AUTO or agree(copy.version, accepted)):
            continue
        row = next((row for row in context.catalog.cudnn if series(row.version) == series(copy.version)), None)
        objection = row and cudnn_objection(row, None, context.targets)
        if not objection:
            return CudnnChoice(copy.version, copy.cuda_major or cuda_majors[0], named, copy)
        if not named and copy.method == "package":
            fitting = [series(row.version) for _, row in _builds(context, cuda_majors)]
            raise Conflict(
                f"The installed cuDNN does not fit. {objection}",
                {"cudnn": _nearest(copy.version, fitting)},
                {"cudnn": NONE},
            )
    return None


def _for_framework(context: Context, least: str, builds: Builds) -> CudnnChoice | None:
    """The framework's own, or else the next of the same major that these GPUs run and the repository has."""
    builds = [
        (cuda_major, row)
        for cuda_major, row in reversed(builds)
        if major(row.version) == major(least) and numbers(row.version)[:2] >= numbers(least)[:2]
    ]
    if not builds:
        context.warnings.append(
            f"No cuDNN {major(least)} from {series(least)} on fits this toolkit, so none is installed."
        )
        return None
    offered = context.offer.cudnn_versions(builds[0][0])
    for cuda_major, row in builds:
        exact = newest_match(offered, least) if series(row.version) == series(least) else None
        if version := exact or newest_match(offered, series(row.version)):
            return CudnnChoice(version, cuda_major, named=False)
    return _lacking(
        context, least if agree(series(builds[0][1].version), least) else builds[0][1].version, builds, False
    )


def _fresh(context: Context, wanted: str, builds: Builds) -> CudnnChoice | None:
    named = wanted != AUTO
    if not named and not any(numbers(row.version) >= numbers(context.system.first_cudnn) for _, row in builds):
        context.warnings.append(f"No cuDNN package for {context.system_name} fits this host, so none is installed.")
        return None
    offered = {cuda_major: context.offer.cudnn_versions(cuda_major) for cuda_major in dict(builds)}
    for cuda_major, row in builds:
        exact = named and len(numbers(wanted)) > 2
        if version := newest_match(offered[cuda_major], wanted if exact else series(row.version)):
            return CudnnChoice(version, cuda_major, named)
    return _lacking(context, wanted if len(numbers(wanted)) > 2 else builds[0][1].version, builds, named)


def _lacking(context: Context, version: str, builds: Builds, named: bool) -> CudnnChoice:
    cuda_major = builds[0][0]
    lacking = f"The repository for {context.system_name} has no cuDNN {version} for CUDA {cuda_major}"
    advice = "Unpack NVIDIA's archive of it into the toolkit yourself: this release installs packages only."
    if not context.offer.certain:
        context.warnings.append(f"{lacking}. {advice}")
        return CudnnChoice(version, cuda_major, named)
    fitting = {series(row.version) for _, row in _builds(context, [cuda_major])}
    usable = [offered for offered in context.offer.cudnn_versions(cuda_major) if series(offered) in fitting]
    raise Unavailable(
        f"{lacking}{f', only {listing(usable)}' if usable else ''}.",
        {"cudnn": _nearest(version, usable)},
        advice=advice,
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
