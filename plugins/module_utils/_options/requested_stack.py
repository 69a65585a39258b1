"""What the user asked for, checked and in one spelling."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._catalog.catalog import Catalog
from .._errors import Refusal
from .._version import agree, numbers, series, starts_with
from . import parsing
from .inline import as_data
from .parsing import AUTO, MAX_ENTRIES, NONE, UNSET
from .placement import ANYHOW, COMPONENT_CHOICES, KEYS, Placement, read_placement
from .tables.driver import requested_driver
from .tables.facts import PLATFORMS

PLANNED_TOGETHER = ("driver", "toolkit", "cudnn")


@dataclass(frozen=True)
class RequestedCudnn:
    version: str = AUTO
    placement: Placement = ANYHOW

    @property
    def named(self) -> bool:
        return self.version not in (AUTO, NONE) or self.placement.src is not None


@dataclass(frozen=True)
class RequestedToolkit:
    version: str
    cudnn: RequestedCudnn | None = None  # None: as the stack's cuDNN says
    placement: Placement = ANYHOW
    default: bool = False
    for_framework: str | None = None  # the framework release that is built on this CUDA major
    framework_cudnn: str | None = None
    cudnn_framework: str | None = None  # the one that is built with framework_cudnn
    framework_loads_it: bool = False  # its wheel brings no cuDNN


@dataclass(frozen=True)
class RequestedFramework:
    """A pip requirement, which the controller has already matched against the catalog."""

    text: str
    name: str
    releases: tuple[str, ...]  # their keys, the newest first
    cuda: str | None = None  # from jax[cuda12] or +cu126
    newer: str | None = None  # the series asked for, where that is past the catalog's end
    near: str = ""  # the version that it names, for when nothing matches
    architectures: tuple[str, ...] = ()  # of the hosts on which its marker holds; empty for all
    extras: tuple[str, ...] = ()
    patch_bounds: tuple[str, ...] = ()  # such as ==2.7.1, which only pip needs
    environment: str | None = None  # the path in gpufleet_environments that it is for

    @classmethod
    def from_controller(cls, entry: Mapping[str, Any]) -> RequestedFramework:
        return cls(**dict(entry, **{key: tuple(item) for key, item in entry.items() if isinstance(item, list)}))


@dataclass(frozen=True)
class RequestedStack:
    driver: str = AUTO
    kernel_modules: str = AUTO
    source: str = AUTO
    driver_src: bool = False  # the user brings the driver's installer
    compute_only: bool | None = None
    prebuilt: bool | None = None
    fabric_manager: bool | None = None
    site_key: bool = False  # the user brings a key to sign modules with
    take_over: bool = False
    toolkits: tuple[RequestedToolkit, ...] = (RequestedToolkit(AUTO),)
    cudnn: str = AUTO
    cudnn_placement: Placement = ANYHOW
    cudnn_by_toolkit: tuple[tuple[str, RequestedCudnn], ...] = ()  # the most exact toolkit first
    frameworks: tuple[RequestedFramework, ...] = ()
    assume_gpus: tuple[str, ...] = ()
    platform: str = AUTO
    allow_replace: bool = False
    compat: bool = False
    toolkit_components: tuple[str, ...] = ("full",)  # of the entries that name none
    cudnn_components: tuple[str, ...] = ("runtime", "headers")
    manage: tuple[str, ...] = PLANNED_TOGETHER  # the rest only bound the choice
    locked_by: str | None = None  # the lockfile or gpufleet_same_stack, where the versions come from there

    @property
    def named_toolkits(self) -> tuple[RequestedToolkit, ...]:
        return tuple(toolkit for toolkit in self.toolkits if toolkit.version != AUTO)

    @property
    def all_cudnn(self) -> list[RequestedCudnn]:
        own = (entry.cudnn for entry in self.toolkits if entry.cudnn)
        return [RequestedCudnn(self.cudnn, self.cudnn_placement), *(cudnn for __, cudnn in self.cudnn_by_toolkit), *own]

    @property
    def prefixes(self) -> set[str]:
        entries: list[RequestedToolkit | RequestedCudnn] = [*self.toolkits, *self.all_cudnn]
        return {entry.placement.prefix for entry in entries if entry.placement.prefix}

    def with_placements(self, change: Callable[[Placement], Placement]) -> RequestedStack:
        def cudnn(requested: RequestedCudnn) -> RequestedCudnn:
            return replace(requested, placement=change(requested.placement))

        return replace(
            self,
            toolkits=tuple(
                replace(entry, placement=change(entry.placement), cudnn=entry.cudnn and cudnn(entry.cudnn))
                for entry in self.toolkits
            ),
            cudnn_placement=change(self.cudnn_placement),
            cudnn_by_toolkit=tuple((cuda, cudnn(requested)) for cuda, requested in self.cudnn_by_toolkit),
        )

    def on_architecture(self, architecture: str | None) -> RequestedStack:
        """Without the frameworks whose markers exclude such a host."""
        kept = (row for row in self.frameworks if not row.architectures or architecture in row.architectures)
        return replace(self, frameworks=tuple(kept))

    def without(self, absent: Collection[str]) -> RequestedStack:
        """The request for what is to stay, where these parts are removed."""
        rest = replace(self, driver=NONE, allow_replace=False) if "driver" in absent else self
        if "toolkit" in absent:
            rest = replace(rest, toolkits=())
        if "cudnn" in absent:
            rest = replace(rest, manage=tuple(name for name in self.manage if name != "cudnn"))
        return rest

    def cudnn_for(self, toolkit: RequestedToolkit | None, version: str | None) -> RequestedCudnn:
        mapped = (cudnn for cuda, cudnn in self.cudnn_by_toolkit if version and starts_with(version, series(cuda)))
        return (toolkit and toolkit.cudnn) or next(mapped, self.all_cudnn[0])


def read_catalog(added: object) -> Catalog:
    added = as_data("gpufleet_catalog", added)
    if not added:
        return Catalog()
    if not isinstance(added, Mapping):
        raise Refusal(
            "gpufleet_catalog is not a mapping.", "Give it the keys gpus, drivers, toolkits, cudnn or bulletins."
        )
    return Catalog().extended(added)


def read_requested_stack(
    catalog: Catalog,
    *,
    driver: object = AUTO,
    kernel_modules: object = AUTO,
    source: object = AUTO,
    driver_placement: Placement = ANYHOW,
    compute_only: object = AUTO,
    prebuilt: object = AUTO,
    fabric_manager: object = AUTO,
    site_key: bool = False,
    take_over: bool = False,
    cuda: object = AUTO,
    cudnn: object = AUTO,
    frameworks: tuple[RequestedFramework, ...] = (),
    assume_gpus: object = None,
    platform: object = None,
    allow_replace: bool = False,
    compat: object = False,
    toolkit_components: object = None,
    cudnn_components: object = None,
    manage: tuple[str, ...] = PLANNED_TOGETHER,
) -> RequestedStack:
    cudnn = as_data("cudnn_version", cudnn)
    by_toolkit = cudnn if isinstance(cudnn, Mapping) and not set(cudnn) & set(KEYS["cudnn"]) else {}
    for_all = _cudnn(catalog, AUTO if by_toolkit else cudnn)
    if len(by_toolkit) > MAX_ENTRIES:
        raise Refusal(f"cudnn_version has {len(by_toolkit)} entries.", f"Give at most {MAX_ENTRIES}.")
    pairs = [(_cuda(catalog, "A key of cudnn_version", key), _cudnn(catalog, by_toolkit[key])) for key in by_toolkit]
    if any(key in (AUTO, NONE) for key, __ in pairs):
        raise Refusal("A key of cudnn_version is not a toolkit version.", 'Write it as {"12.9": "9.10", "13": "9"}.')
    gpus = [str(name).strip() for name in parsing.read_list("gpufleet_assume_gpus", assume_gpus or [])]
    version = _with_source("driver", parsing.read_driver_version("nvidia_driver_version", driver), driver_placement)
    if driver_placement.src and version != NONE and len(numbers(version)) < 2:
        raise Refusal("The name of nvidia_driver_src does not tell which driver it is.", "Give the full version too.")
    return RequestedStack(
        driver=version,
        kernel_modules=parsing.read_word("nvidia_driver_kernel_modules", kernel_modules, (AUTO, "open", "proprietary")),
        source=_driver_source(source, driver_placement),
        driver_src=driver_placement.src is not None,
        compute_only=parsing.read_optional_switch("nvidia_driver_compute_only", compute_only),
        prebuilt=parsing.read_optional_switch("nvidia_driver_prebuilt", prebuilt),
        fabric_manager=parsing.read_optional_switch("nvidia_driver_fabric_manager", fabric_manager),
        site_key=site_key,
        take_over=take_over,
        toolkits=_toolkits(catalog, cuda),
        cudnn=for_all.version,
        cudnn_placement=for_all.placement,
        cudnn_by_toolkit=tuple(sorted(pairs, key=lambda pair: -len(numbers(pair[0])))),
        assume_gpus=tuple(name for name in gpus if name.lower() not in UNSET),
        platform=parsing.read_word("gpufleet_platform", platform, PLATFORMS),
        frameworks=frameworks,
        allow_replace=allow_replace,
        compat=parsing.read_switch("cuda_toolkit_compat", compat),
        toolkit_components=_components("toolkit", "cuda_toolkit_components", toolkit_components or "full"),
        cudnn_components=_components("cudnn", "cudnn_components", cudnn_components or ["runtime", "headers"]),
        manage=manage,
    )


def stack_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of read_requested_stack among the options of a whole stack."""
    return {
        "driver": options["driver_version"],
        "cuda": options["toolkit_version"],
        "cudnn": options["cudnn_version"],
        # The controller has matched the requirements, since hosts have no `packaging`.
        "frameworks": tuple(map(RequestedFramework.from_controller, options["framework"] or ())),
        **{name: options[name] for name in ("compat", "toolkit_components", "cudnn_components")},
        **requested_driver(options),
    }


def _components(kind: str, name: str, value: object) -> tuple[str, ...]:
    return tuple(parsing.read_word(name, part, COMPONENT_CHOICES[kind]) for part in parsing.read_list(name, value))


def _driver_source(value: object, placement: Placement) -> str:
    source = parsing.read_word("nvidia_driver_source", value, (AUTO, "nvidia", "distro", "runfile"))
    follows = {"package": "nvidia", "runfile": "runfile"}.get(placement.method)
    if follows and source not in (AUTO, follows):
        raise Refusal(
            f"nvidia_driver_src is of the source {follows}, and {source} is asked for.", "Leave the source out."
        )
    if placement.checksum and not follows and source != "runfile":
        raise Refusal("nvidia_driver_checksum belongs to no file.", "Give nvidia_driver_src, or the source runfile.")
    return follows or source


def _cuda(catalog: Catalog, name: str, value: object) -> str:
    return parsing.read_cuda_version(name, value, {row.version for row in catalog.toolkits})


def _with_source(kind: str, version: str, placement: Placement) -> str:
    if placement.version is None or version == NONE:
        return version
    if version != AUTO and not agree(version, placement.version):
        raise Refusal(f"src is {kind} {placement.version}, and {version} is asked for.", "Leave the version out.")
    return placement.version


def _cudnn(catalog: Catalog, value: object) -> RequestedCudnn:
    entry = value if isinstance(value, Mapping) else {"version": value}
    placement = read_placement("cudnn", entry)
    typed = entry.get("version", AUTO)
    known = {series(row.version) for row in catalog.cudnn} if isinstance(typed, float) else set()
    version = _with_source("cuDNN", parsing.read_cudnn_version("cudnn_version", typed, known), placement)
    return RequestedCudnn(version, placement)


def _toolkits(catalog: Catalog, value: object) -> tuple[RequestedToolkit, ...]:
    value = as_data("cuda_toolkit_version", value)
    entries = parsing.read_list("cuda_toolkit_version", value)
    is_list = isinstance(value, (list, tuple)) or (isinstance(value, str) and "," in value)
    toolkits = [_toolkit(catalog, entry, is_list and index == 0) for index, entry in enumerate(entries)]
    versions = [toolkit.version for toolkit in toolkits]
    if versions == [NONE]:
        return ()
    if len(versions) > 1 and (AUTO in versions or NONE in versions):
        raise Refusal("cuda_toolkit_version mixes auto or none with versions.", "List versions only.")
    if len({toolkit.placement.prefix or series(toolkit.version) for toolkit in toolkits}) < len(toolkits):
        raise Refusal(
            f"cuda_toolkit_version names one directory twice: {', '.join(versions)}.",
            "Keep one entry for each series, or give the second a prefix of its own.",
        )
    return tuple(toolkits)


def _toolkit(catalog: Catalog, value: object, default: bool) -> RequestedToolkit:
    entry = value if isinstance(value, Mapping) else {"version": value}
    placement = read_placement("toolkit", entry)
    version = _with_source("CUDA", _cuda(catalog, "cuda_toolkit_version", entry.get("version", AUTO)), placement)
    if placement.src and version == AUTO:
        raise Refusal("The name of src does not tell which CUDA it is.", "Give the version too.")
    return RequestedToolkit(version, _cudnn(catalog, entry["cudnn"]) if "cudnn" in entry else None, placement, default)
