"""Which cuDNN for each toolkit."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._catalog.catalog import Catalog
from .._catalog.releases import CudnnRelease, cudnn_cuda_majors
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.placement import ANYHOW, Placement
from .._options.requested_stack import RequestedCudnn, RequestedToolkit
from .._probe.model import Cudnn
from .._secrets import shown_name
from .._version import agree, major, numbers, series
from .available import listing, newest_match
from .compatibility import cudnn_objection
from .conflict import Conflict, Unavailable
from .context import Context
from .hardware import Target
from .installed import is_in_anothers_tree, is_unpacked_by_others
from .toolkit_choice import ToolkitChoice

Builds = list[tuple[int, CudnnRelease]]  # CUDA major and release, the best first
FIRST_ARCHIVE = (8, 5)  # of NVIDIA's redistributable manifests


@dataclass(frozen=True)
class CudnnChoice:
    version: str  # auto where only the files of src can tell
    cuda_major: int
    named: bool
    installed: Cudnn | None = None
    method: str | None = "package"
    home: str | None = None  # where an archive or conda puts it
    placement: Placement = ANYHOW
    fallbacks: tuple[str, ...] = ()  # should NVIDIA have no archive of `version`


def choose_cudnn(
    context: Context,
    requested: RequestedCudnn,
    toolkit: ToolkitChoice | None,
    driver: str | None,
    earlier: list[CudnnChoice],
) -> CudnnChoice | None:
    """`earlier` holds the choices for the toolkits before this one, since packages allow one build of each major."""
    wanted, placement = requested.version, requested.placement
    if wanted == NONE or (not requested.named and not context.targets):
        return None
    least = toolkit.requested.framework_cudnn if toolkit and not requested.named else None
    accepted = str(major(least)) if least else wanted  # any installed release of a framework's major will do
    there = next((row for row in context.host.toolkits if row.path == placement.prefix and row.version), None)
    if there and not (toolkit and toolkit.path == there.path):  # it has to fit the toolkit that it goes into
        toolkit = ToolkitChoice(str(there.version), RequestedToolkit(AUTO), there, method=there.method)
    cuda_majors = _cuda_majors(context, toolkit, driver, placement)
    home = placement.prefix or _home_of(context, toolkit)
    method = _method(context, placement, toolkit, home)
    if method in ("archive", "conda") and home is None:
        raise Refusal(f"cuDNN by {method} needs a place to go, and there is no toolkit.", "Give cuda_home or a prefix.")
    packaged = [choice for choice in earlier if choice.method == "package"]
    for choice in packaged if method in (AUTO, "package") else ():
        if choice.cuda_major in cuda_majors and (accepted == AUTO or agree(choice.version, accepted)):
            if toolkit:
                context.reasons.append(f"CUDA {series(toolkit.version)} shares the packages of cuDNN {choice.version}.")
            return choice

    builds = _builds(context, cuda_majors) if wanted == AUTO else _named_builds(context, wanted, cuda_majors)
    place = home if method in ("archive", "conda") else None
    by_files = place and (placement.replace or placement.src)  # the installer tells whether it is the very one
    kept = None if by_files else _installed(context, accepted, requested.named, cuda_majors, place)
    inside = next((copy for copy in context.host.cudnn if copy.path.startswith(f"{home}/")), None)
    own_place = placement.prefix or placement.method != AUTO or (toolkit and toolkit.requested.placement.prefix)
    if place and not (kept or inside or own_place):  # a package that serves this toolkit is not to be shadowed
        kept = _installed(context, accepted, requested.named, cuda_majors, None)
        place = None if kept else place
    if inside and method == "package":
        context.warnings.append(f"cuDNN {inside.version} in {inside.path} shadows the package for that toolkit.")
    if kept:
        _explain_kept(context, kept, toolkit, least)
        return replace(kept, method=method if place else kept.method, home=place, placement=placement)
    if not context.system.has_packages and (method == "package" or home is None):
        fix = "Leave method out, and give a toolkit or a prefix to get it from NVIDIA's archive."
        raise Refusal(f"{context.without_packages}, so cuDNN cannot come as one.", fix)
    if placement.src:
        context.reasons.append(f"cuDNN comes from {shown_name(placement.src)}.")
        return CudnnChoice(wanted, cuda_majors[0], True, method=method, home=place, placement=placement)

    builds = _from(least, builds) if least else builds
    if not builds:
        context.warnings.append(f"No cuDNN {least or 'release'} fits this host's CUDA and GPUs, so none is installed.")
        return None
    fresh, obstacle = None, None
    if place is None:
        fresh = _packaged(context, wanted, least, builds) if context.system.has_packages else None
        obstacle = _obstacle(context, fresh and replace(fresh, placement=placement), wanted, builds, packaged)
    not_ours = toolkit and toolkit.installed and is_in_anothers_tree(toolkit.installed)
    if obstacle and (method == "package" or home is None or not_ours):
        raise obstacle
    if obstacle:
        context.reasons.append(f"{obstacle.cause} So this one goes into {home}, from NVIDIA's archive.")
    if obstacle or fresh is None:
        fresh = _unpackaged(context, wanted, least, builds, "archive" if obstacle else method, str(home))
    if fresh:
        _explain_fresh(context, fresh, toolkit, least)
    return fresh and replace(fresh, placement=placement)


def refuse_unfit(
    catalog: Catalog, targets: tuple[Target, ...], version: str, cuda_major: int | None, toolkit_major: int | None
) -> None:
    """For a src whose name did not tell what it is."""
    if cuda_major and toolkit_major and cuda_major != toolkit_major:
        raise _other_major(cuda_major, toolkit_major)
    row = catalog.cudnn_row(version)
    if row and (cause := cudnn_objection(row, toolkit_major, targets)):
        raise Refusal(cause, "Give a src that fits, or leave it out.")


def _other_major(built_for: int, toolkit_major: int) -> Refusal:
    return Refusal(
        f"This cuDNN is built for CUDA {built_for}, and its toolkit is CUDA {toolkit_major}.",
        f"Give the build for CUDA {toolkit_major} as src, or leave src out.",
    )


def _cuda_majors(
    context: Context, toolkit: ToolkitChoice | None, driver: str | None, placement: Placement
) -> list[int]:
    if toolkit and placement.cuda_major not in (None, major(toolkit.version)):
        raise _other_major(int(placement.cuda_major or 0), major(toolkit.version))
    if toolkit:
        return [major(toolkit.version)]
    if placement.cuda_major:
        return [placement.cuda_major]
    majors = {major(row.version) for row in context.toolkits if not context.driver_objection(driver, row)}
    if not majors:
        raise Conflict(f"Driver {driver} runs no CUDA on the {context.gpu_names}.", {"cudnn": NONE})
    return sorted(majors, reverse=True)


def _home_of(context: Context, toolkit: ToolkitChoice | None) -> str | None:
    if toolkit is None or toolkit.path in ("/usr", "/usr/local"):
        return None
    # A bare CUDA major says what to build on, and promises no toolkit.
    wanted = toolkit.requested
    coming = "toolkit" in context.requested.manage or wanted.placement.prefix or "." in wanted.version
    return toolkit.path if toolkit.installed or coming else None


def _method(context: Context, placement: Placement, toolkit: ToolkitChoice | None, home: str | None) -> str:
    """auto: by package where that can be, and otherwise by archive."""
    if placement.method != AUTO:
        return placement.method
    if toolkit and toolkit.method == "conda" and home == toolkit.path:
        return "conda"
    theirs = toolkit and toolkit.installed and is_unpacked_by_others(toolkit.installed)
    by_files = toolkit and toolkit.method in ("archive", "runfile") and not theirs
    self_contained = toolkit and (toolkit.requested.placement.prefix or by_files)
    # A copy in the toolkit would shadow a package.
    inside = any(copy.path.startswith(f"{home}/") for copy in context.host.cudnn)
    return "archive" if home and (placement.prefix or self_contained or inside) else AUTO


def _explain_kept(context: Context, kept: CudnnChoice, toolkit: ToolkitChoice | None, least: str | None) -> None:
    if not (toolkit and least and numbers(kept.version)[:2] < numbers(least)[:2]):
        context.reasons.append(f"cuDNN {kept.version} is installed and fits, so it stays.")
        return
    framework = toolkit.requested.cudnn_framework
    older = f"The installed cuDNN {kept.version} is older than the {series(least)} of {framework}."
    if toolkit.requested.framework_loads_it:
        raise Conflict(older, {"cudnn": series(least)})
    context.warnings.append(f"{older} It stays, since the wheel brings its own.")


def _explain_fresh(context: Context, fresh: CudnnChoice, toolkit: ToolkitChoice | None, least: str | None) -> None:
    why = "was asked for" if fresh.named else f"is the newest for CUDA {fresh.cuda_major} and the {context.gpu_names}"
    if toolkit and least:
        which = "one for" if agree(fresh.version, least) else f"nearest to the {series(least)} of"
        why = f"is the {which} {toolkit.requested.cudnn_framework}, and goes with CUDA {series(toolkit.version)}"
    context.expect("cudnn", fresh.version, f"cuDNN {fresh.version} {why}.")
    if fresh.method == "archive" and toolkit and toolkit.method == "package":
        context.warnings.append(
            f"NVIDIA's packages put {toolkit.path} on the loader's path, so its cuDNN can reach other programs too."
            " Source each toolkit's env.sh to be sure which one loads."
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
    raise Conflict(cause, {"cudnn": _nearest(wanted, _obtainable(builds))}, {"cudnn": AUTO})


def _obtainable(builds: Builds) -> list[str]:
    return [series(row.version) for __, row in builds if numbers(row.version) >= FIRST_ARCHIVE]


def _installed(
    context: Context, accepted: str, named: bool, cuda_majors: list[int], home: str | None
) -> CudnnChoice | None:
    """In `home`, or with none in the system's directories."""
    for copy in sorted(context.host.cudnn, key=lambda copy: numbers(copy.version or ""), reverse=True):
        if not copy.version or not copy.path.startswith(f"{home}/" if home else "/usr/lib"):
            continue
        if not (accepted == AUTO or agree(copy.version, accepted)):
            continue
        # Only a package says which build it is. Of other copies, that is a guess from where they lie.
        built = cuda_majors if copy.method == "package" else cudnn_cuda_majors(copy.version, context.catalog.cudnn)
        possible = [cuda for cuda in cuda_majors if cuda in built and copy.cuda_major in (cuda, None)]
        if not possible:
            continue
        row = context.catalog.cudnn_row(copy.version)
        objection = row and cudnn_objection(row, None, context.targets)
        if not objection:
            return CudnnChoice(copy.version, possible[0], named, copy, copy.method)
        if not named and copy.method == "package":
            fitting = [series(row.version) for __, row in _builds(context, cuda_majors)]
            nearest = _nearest(copy.version, fitting)
            raise Conflict(f"The installed cuDNN does not fit. {objection}", {"cudnn": nearest}, {"cudnn": NONE})
    return None


def _from(least: str, builds: Builds) -> Builds:
    """A framework's own release, then the later ones of its major."""
    first = numbers(least)[:2]
    return [pair for pair in reversed(builds) if first <= numbers(pair[1].version) < (first[0] + 1,)]


def _exactly(wanted: str, least: str | None, row: CudnnRelease) -> str | None:
    """The release that was named, or that a framework was built with, if it is of this row's series."""
    version = least or wanted
    return version if len(numbers(version)) > 2 and series(version) == series(row.version) else None


def _packaged(context: Context, wanted: str, least: str | None, builds: Builds) -> CudnnChoice | None:
    offered = {cuda_major: context.available.cudnn_versions(cuda_major) for cuda_major in dict(builds)}
    for cuda_major, row in builds:
        exact = _exactly(wanted, least, row)
        version = newest_match(offered[cuda_major], exact) if exact else None
        if version is None and (least or not exact):
            version = newest_match(offered[cuda_major], series(row.version))
        if version:
            return CudnnChoice(version, cuda_major, wanted != AUTO)
    return None


def _obstacle(
    context: Context, fresh: CudnnChoice | None, wanted: str, builds: Builds, earlier: list[CudnnChoice]
) -> Conflict | None:
    """Why it cannot be a package."""
    if fresh:
        if rival := _rival(context, fresh, earlier):
            cause = f"Packages allow one cuDNN {major(fresh.version)} on a host, and {rival} has that place."
            return Conflict(cause, advice="Remove the other, or install this one by archive into a toolkit.")
        if rival := _rival_headers(context, fresh, earlier):
            cause = f"Packages allow the headers of one cuDNN on a host, and {rival} has that place."
            advice = "Set cudnn_components: [runtime] for one, or install this one by archive into a toolkit."
            return Conflict(cause, advice=advice)
        return None
    if not context.system.has_packages:
        return Conflict(f"{context.without_packages}.", advice="Install it by archive.")
    cuda_major = builds[0][0]
    fitting = {series(row.version) for __, row in _builds(context, [cuda_major])}
    usable = [offered for offered in context.available.cudnn_versions(cuda_major) if series(offered) in fitting]
    usable = usable if context.available.certain else [*map(series, usable)]
    return Unavailable(
        f"The repository for {context.system_name} has no {'fitting cuDNN' if wanted == AUTO else f'cuDNN {wanted}'}"
        f" for CUDA {cuda_major}.",
        {"cudnn": _nearest(builds[0][1].version, usable)},
        advice=f"Take one of {listing(usable)}, or install it by archive." if usable else "Install it by archive.",
    )


def _unpackaged(
    context: Context, wanted: str, least: str | None, builds: Builds, method: str, home: str
) -> CudnnChoice | None:
    cuda_major = builds[0][0]
    rows = [row for cuda, row in builds if cuda == cuda_major]
    if method != "conda":
        rows = [row for row in rows if numbers(row.version) >= FIRST_ARCHIVE]
    if not rows:
        cause = f"NVIDIA has no public archive of cuDNN {series(builds[0][1].version)}."
        advice = "Download it with a developer login, and give the file as src."
        if wanted != AUTO:
            nearest = _nearest(wanted, _obtainable(_builds(context, [cuda_major])))
            raise Conflict(cause, {"cudnn": nearest}, advice=advice)
        context.warnings.append(f"{cause} {advice}")
        return None
    exact = _exactly(wanted, least, rows[0])
    fallbacks = () if exact and not least else tuple(series(row.version) for row in rows[0 if exact else 1 :])
    version = exact or series(rows[0].version)
    if method == "conda" and rows[0] == context.catalog.cudnn[-1] and len(numbers(wanted)) < 2 and not least:
        version = str(major(version))  # no GPU bounds it, and a channel lags NVIDIA
    return CudnnChoice(version, cuda_major, wanted != AUTO, method=method, home=home, fallbacks=fallbacks)


def _rival(context: Context, fresh: CudnnChoice, earlier: list[CudnnChoice]) -> str | None:
    """The build that holds the same library name, and that this request does not simply change the version of."""
    rivals = [(choice.version, choice.cuda_major) for choice in earlier]
    rivals += [
        (copy.version, copy.cuda_major)
        for copy in context.host.cudnn
        if copy.method == "package" and copy.version and copy.cuda_major and copy.cuda_major != fresh.cuda_major
    ]
    same_major = (f"{version} for CUDA {cuda}" for version, cuda in rivals if major(version) == major(fresh.version))
    return next(same_major, None)


def _rival_headers(context: Context, fresh: CudnnChoice, earlier: list[CudnnChoice]) -> str | None:
    """The runtimes of cuDNN 8 and 9 live side by side, and their development packages conflict."""

    def with_headers(choice: CudnnChoice) -> bool:
        return bool(set(choice.placement.components or context.requested.cudnn_components) - {"runtime"})

    holders = [choice.version for choice in earlier if with_headers(choice)]
    holders += [str(copy.version) for copy in context.host.cudnn if copy.method == "package" and copy.headers]
    others = (version for version in holders if numbers(version) >= (8,) and major(version) != major(fresh.version))
    return next(others, None) if with_headers(fresh) else None
