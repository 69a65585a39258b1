"""Which release and CUDA build of each framework."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, replace

from .._catalog.frameworks import PYTORCH_INDEX, Build, FrameworkRelease, releases_of
from .._catalog.releases import CudaSeries
from .._options.parsing import AUTO, NONE
from .._options.requested_stack import RequestedFramework, RequestedToolkit
from .._version import agree, major, numbers, series
from .compatibility import cudnn_objection, driver_objection, runs_fully
from .conflict import Conflict
from .context import Context
from .driver_choice import fixed_driver, likely_driver
from .glibc import WITHOUT_HOST_HEADERS
from .hardware import Target

_FIRST_CURRENT_CAPABILITY = (7, 5)  # cuDNN after 9.10 starts here
_CUDNN_FOR_OLDER_GPUS = "nvidia-cudnn-cu12==9.10.2.21"


@dataclass(frozen=True)
class FrameworkChoice:
    requested: RequestedFramework
    release: FrameworkRelease
    build: Build
    toolkit: CudaSeries  # the build's own series, or the next of its major that builds for these GPUs on this host
    pins_cudnn: bool = False  # pip would take a cuDNN that drops one of the GPUs

    @property
    def version(self) -> str:
        return self.requested.newer or self.release.label

    @property
    def title(self) -> str:
        return f"{self.release.name} {self.version}"

    @property
    def pip_index(self) -> str | None:
        """TensorFlow and JAX come from pip's default index. An environment may get torch from the site's."""
        known = self.release.name == "torch" and not self.requested.newer and not self.requested.environment
        return PYTORCH_INDEX + self.build.cuda.replace(".", "") if known else None

    @property
    def pip_install(self) -> str | None:
        """The command that installs this very build, for a user who makes the environment."""
        if self.requested.newer or self.requested.environment:
            return None
        index = ["--index-url", self.pip_index] if self.pip_index else []
        return shlex.join(["pip", "install", *self.pip_requirements, *index])

    @property
    def pip_requirements(self) -> tuple[str, ...]:
        if self.requested.newer:
            return ()
        extras = list(self.requested.extras)
        with_cuda = {"jax": f"cuda{major(self.build.cuda)}", "tensorflow": "and-cuda"}.get(self.release.name)
        if with_cuda and self.release.brings_libraries and not any(with_cuda in extra for extra in extras):
            extras = [with_cuda, *(extra for extra in extras if not extra.startswith("cuda"))]
        requirement = self.release.name + (f"[{','.join(extras)}]" if extras else "") + self._pip_bounds()
        return (requirement, _CUDNN_FOR_OLDER_GPUS) if self.pins_cudnn else (requirement,)

    def _pip_bounds(self) -> str:
        """The planned series, as far as it has this build and the user allows it."""
        name, (first, last) = self.release.series, self.release.patches
        own = [bound for bound in self.requested.patch_bounds if series(bound.lstrip("<>=!~")) == name]
        if exact := next((bound for bound in own if bound.startswith("==")), None):
            return exact
        if first == last:
            return f"=={name}.{first}"
        return ",".join([f"=={name}.*", *([f">={name}.{first}"] if first else []), *own])


def choose_framework(context: Context, wanted: RequestedFramework) -> FrameworkChoice:
    releases = releases_of(wanted.name)
    matching = [release for release in releases if release.key in wanted.releases]
    choice, cause = _best(context, wanted, matching)
    if choice:
        _explain(context, choice)
        return choice
    near = numbers(matching[0].key if matching else wanted.near)
    at = next((index for index, release in enumerate(releases) if numbers(release.key) <= near), len(releases))
    requested, ideas, advice = context.requested, [], ""
    for release in sorted(releases, key=lambda release: abs(releases.index(release) - at)):
        other = RequestedFramework(f"{wanted.name}=={release.label}", wanted.name, (release.key,))
        if not (fitting := _best(context, other, [release])[0]):
            continue
        if wanted.environment:
            build = f"+cu{fitting.build.cuda.replace('.', '')}" if wanted.name == "torch" else ""
            advice = f"Name {fitting.pip_requirements[0].removesuffix('.*')}{build} for it in gpufleet_environments."
        else:
            ideas.append({"framework": tuple(other if entry == wanted else entry for entry in requested.frameworks)})
        break
    without = {"framework": tuple(entry for entry in requested.frameworks if entry != wanted)}
    raise Conflict(
        f"For the environment {wanted.environment}: {cause}" if wanted.environment else cause,
        *ideas,
        {"cuda": AUTO} if requested.named_toolkits else None,
        {"cudnn": AUTO} if requested.cudnn not in (AUTO, NONE) else None,
        {"driver": AUTO} if fixed_driver(context) and requested.driver != AUTO else None,
        {"allow_replace": True} if fixed_driver(context) and context.host.driver.installed_version else None,
        None if ideas or wanted.environment else without,
        advice=advice,
    )


def _best(
    context: Context, wanted: RequestedFramework, releases: list[FrameworkRelease]
) -> tuple[FrameworkChoice | None, str]:
    """The newest release with a build that fits, or what stops the build that came closest."""
    candidates = [(release, build) for release in releases for build in release.builds]
    candidates = [pair for pair in candidates if not wanted.cuda or agree(pair[1].cuda, wanted.cuda)]
    cause = f"The catalog has no {'such CUDA build' if releases else 'release'} of {wanted.text}."
    if candidates and context.host.system.architecture == "aarch64":
        cause = f"{wanted.text} has no wheel with CUDA for Arm."
        candidates = [pair for pair in candidates if pair[1].arm_capabilities]
    named = [entry.version for entry in context.requested.named_toolkits]
    candidates.sort(
        key=lambda pair: (
            not any(agree(pair[1].cuda, version) for version in named),
            releases.index(pair[0]),
            _distance_to_compile(context, pair[1]),
        )
    )
    causes = [(0, cause)]
    for release, build in candidates:
        toolkit = _toolkit(context, build)
        unserved = next((target for target in context.targets if not _serves(context, build, target)), None)
        if unserved or toolkit is None or not _has_cudnn(context, build):
            causes.append((1, f"{wanted.text} has no build for the {unserved or context.gpu_names}."))
            continue
        pins_cudnn = build.floating_cudnn and any(map(_needs_older_cudnn, context.targets))
        choice = FrameworkChoice(wanted, release, build, toolkit, pins_cudnn)
        if objection := _library_cause(context, choice):
            causes.append((2, objection))
        elif objection := _driver_cause(context, choice):
            causes.append((3, f"{choice.title} needs CUDA {build.cuda} for the {context.gpu_names}. {objection}"))
        else:
            return choice, ""
    return None, max(causes, key=lambda cause: cause[0])[1]


def _needs_older_cudnn(target: Target) -> bool:
    return target.known and numbers(target.generation.capability) < _FIRST_CURRENT_CAPABILITY


def _toolkit(context: Context, build: Build) -> CudaSeries | None:
    rows = [row for row in context.toolkits if (major(build.cuda) + 1,) > numbers(row.version) >= numbers(build.cuda)]
    first = max((numbers(target.generation.first_cuda) for target in context.targets if target.known), default=())
    native = [row for row in rows if numbers(row.version) >= first]
    usable = [row for row in native or rows if _can_have(context, row)]
    # cuda-compat comes with a toolkit, and so does not count for wheels.
    return replace((usable or native or rows)[0], compat_from=None, compat_also=()) if rows else None


def _can_have(context: Context, row: CudaSeries) -> bool:
    """Whether glibc allows it, where the toolkit follows the framework. A bare major leaves that open too."""
    open_entries = (entry for entry in context.requested.toolkits if len(numbers(entry.version)) < 2)
    return all(context.can_have(entry, row) for entry in open_entries)


def _distance_to_compile(context: Context, build: Build) -> int:
    """0 where the build's own toolkit compiles here, 1 where a later one of its major does, and else 2."""
    own = next(row for row in context.catalog.toolkits if row.version == build.cuda)
    if _can_have(context, own):
        return 0
    toolkit = _toolkit(context, build)
    return 1 if toolkit and _can_have(context, toolkit) else 2


def _has_cudnn(context: Context, build: Build) -> bool:
    least = numbers(build.cudnn)[:2]
    rows = (row for row in context.catalog.cudnn if (least[0] + 1,) > numbers(row.version) >= least)
    return any(not cudnn_objection(row, major(build.cuda), context.targets) for row in rows)


def _library_cause(context: Context, choice: FrameworkChoice) -> str | None:
    """A wheel with its own libraries asks only for the same CUDA major, to compile its extensions with."""
    build, cudnn = choice.build, context.requested.cudnn
    named = [entry.version for entry in context.requested.named_toolkits]
    kin = [version for version in named if major(version) == major(build.cuda)]
    if not choice.release.brings_libraries:
        # CUDA 10 has a runtime of its own for each series.
        kin = [one for one in kin if agree(one, build.cuda) or numbers(one) > numbers(build.cuda) >= (11,)]
        if cudnn not in (AUTO, NONE) and not _serves_as(cudnn, build.cudnn):
            return f"{choice.title} loads the system's cuDNN {build.cudnn}, and cuDNN {cudnn} is asked for."
    if named and not kin:
        return f"{choice.title} has no build for CUDA {' or '.join(named)} and the {context.gpu_names}."
    return None


def _serves_as(cudnn: str, least: str) -> bool:
    return agree(cudnn, least) or (major(cudnn) == major(least) and numbers(cudnn)[:2] >= numbers(least)[:2])


def _capabilities(context: Context, build: Build) -> list[str]:
    on_arm = context.host.system.architecture == "aarch64"
    return ((on_arm and build.arm_capabilities) or build.capabilities).split()


def _has_binary(context: Context, build: Build, target: Target) -> bool:
    """A binary for capability X.y runs on a later X.z, and never across majors."""
    have = numbers(target.generation.capability)
    return any(have[:1] <= numbers(built) <= have for built in _capabilities(context, build))


def _serves(context: Context, build: Build, target: Target) -> bool:
    if not target.known or _has_binary(context, build, target):
        return True
    return build.ptx is not None and numbers(target.generation.capability) > numbers(build.ptx)


def _driver_cause(context: Context, choice: FrameworkChoice) -> str | None:
    driver = fixed_driver(context) or likely_driver(context, [choice.toolkit])
    if driver is None:
        # Where no driver fits whatever the framework, the driver's own choice says why.
        return likely_driver(context, []) and f"No driver for this host on {context.system_name} runs that."
    built_with = next(row for row in context.catalog.toolkits if row.version == choice.build.cuda)
    by_ptx = any(target.known and not _has_binary(context, choice.build, target) for target in context.targets)
    if by_ptx and not runs_fully(driver, built_with):
        return f"It runs there only by compiling PTX, which driver {driver} is too old for."
    return driver_objection(driver, choice.toolkit)


def _explain(context: Context, choice: FrameworkChoice) -> None:
    build, title, warnings = choice.build, choice.title, context.warnings
    on_arm = context.host.system.architecture == "aarch64"
    kind = "Arm " if on_arm else "default " if build == choice.release.builds[0] else ""
    bounds = [f"the {context.gpu_names}", *(f"CUDA {entry.version}" for entry in context.requested.named_toolkits)]
    bounds += [f"driver {driver}"] if (driver := fixed_driver(context)) else []
    context.reasons.append(
        f"{title} is the newest match of {choice.requested.text} for {' and '.join(bounds)},"
        f" in its {kind}build for CUDA {build.cuda}."
    )
    cudnn = context.requested.cudnn
    if choice.release.brings_libraries:
        context.reasons.append(
            f"The wheels of {title} bring their own CUDA libraries, so cuda_toolkit_version: none is enough"
            " unless something is compiled."
        )
        if cudnn not in (AUTO, NONE) and not _serves_as(cudnn, build.cudnn):
            warnings.append(f"{title} uses its own cuDNN {build.cudnn}: keep cuDNN {cudnn} off its library path.")
    else:
        notes = context.reasons if context.requested.toolkits and cudnn != NONE else warnings
        notes.append(
            f"{title} brings no CUDA libraries, so it needs CUDA {build.cuda} and cuDNN {build.cudnn} beside it."
        )
    if choice.requested.newer:
        warnings.append(f"{title} is newer than the catalog, so it is planned like {choice.release.series}.")
    for target in context.targets:
        if not target.known:
            warnings.append(f"Whether {title} runs on {target} is not known.")
        elif not _has_binary(context, build, target):
            warnings.append(f"{title} has no binary for the {target}: each first run compiles PTX, slowly.")
        elif build.floating_cudnn and _needs_older_cudnn(target) and not choice.requested.environment:
            warnings.append(
                f"Pin {_CUDNN_FOR_OLDER_GPUS} beside {title}: pip would take a cuDNN that drops the {target.name}."
            )


def _entry_for(context: Context, auto: RequestedToolkit, choice: FrameworkChoice) -> RequestedToolkit | None:
    """Of a toolkit that could compile nothing, a framework gets only what it loads."""
    entry = replace(auto, version=choice.toolkit.version, default=False)
    if context.can_have(auto, choice.toolkit):
        return entry
    clash = context.glibc_objection(auto, entry.version)
    if choice.release.brings_libraries:
        context.warnings.append(
            f"{clash} {choice.title} brings its own libraries, so it gets no toolkit. {WITHOUT_HOST_HEADERS}"
        )
        return None
    context.warnings.append(f"{clash} So {choice.title} gets only its libraries.")
    return replace(entry, placement=replace(auto.placement, components=("runtime",)))


def toolkits_for(context: Context, frameworks: list[FrameworkChoice]) -> tuple[RequestedToolkit, ...]:
    """`auto` becomes the frameworks' series, and every toolkit learns the cuDNN that they were built with."""
    wanted = context.requested.toolkits
    if frameworks and [entry.version for entry in wanted] == [AUTO]:
        wanted = tuple(dict.fromkeys(filter(None, (_entry_for(context, wanted[0], choice) for choice in frameworks))))

    def informed(entry: RequestedToolkit) -> RequestedToolkit:
        kin = [choice for choice in frameworks if major(choice.build.cuda) == major(entry.version)]
        if not kin:
            return entry
        own = [choice for choice in kin if agree(choice.toolkit.version, entry.version)] or kin
        owner = min(own, key=lambda choice: choice.release.brings_libraries)  # first, one that loads this cuDNN
        # Packages allow one cuDNN of a major, and a later one serves those built with an earlier.
        shared = (choice for choice in (owner, *kin) if major(choice.build.cudnn) == major(owner.build.cudnn))
        newest = max(shared, key=lambda choice: numbers(choice.build.cudnn))
        version = owner.toolkit.version if len(numbers(entry.version)) == 1 else entry.version
        return replace(
            entry,
            version=version,
            for_framework=owner.title,
            framework_cudnn=newest.build.cudnn,
            cudnn_framework=newest.title,
            framework_loads_it=not owner.release.brings_libraries,
        )

    return tuple(map(informed, wanted)) if frameworks else wanted
