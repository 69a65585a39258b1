"""What the user asked for, checked and in one spelling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .._catalog.catalog import Catalog
from .._errors import Refusal
from .._version import numbers, series, starts_with
from .typed import (
    AUTO,
    MAX_ENTRIES,
    NONE,
    read_cuda_version,
    read_cudnn_version,
    read_driver_version,
    read_list,
    read_word,
)

COMPONENTS = ("driver", "toolkit", "cudnn")
PLATFORMS = ("auto", "linux", "container", "wsl2", "jetson")


@dataclass(frozen=True)
class ToolkitWish:
    version: str
    cudnn: str | None = None  # None: as the wish's cuDNN says
    default: bool = False
    for_framework: str | None = None  # the framework release that is built on this CUDA major
    framework_cudnn: str | None = None
    framework_loads_it: bool = False  # its wheel brings no cuDNN


@dataclass(frozen=True)
class FrameworkWish:
    """A pip requirement, which the controller has already matched against the catalog."""

    text: str
    name: str
    releases: tuple[str, ...]  # their keys, the newest first
    cuda: str | None = None  # from jax[cuda12] or +cu126
    newer: str | None = None  # the series asked for, where that is past the catalog's end
    near: str = ""  # the version that it names, for when nothing matches


@dataclass(frozen=True)
class Wish:
    driver: str = AUTO
    kernel_modules: str = AUTO
    source: str = AUTO
    toolkits: tuple[ToolkitWish, ...] = (ToolkitWish(AUTO),)
    cudnn: str = AUTO
    cudnn_by_toolkit: tuple[tuple[str, str], ...] = ()  # the most exact toolkit first
    frameworks: tuple[FrameworkWish, ...] = ()
    assume_gpus: tuple[str, ...] = ()
    platform: str = AUTO
    allow_replace: bool = False
    compat: bool = False
    manage: tuple[str, ...] = COMPONENTS  # the rest only bound the choice

    @property
    def named_toolkits(self) -> tuple[ToolkitWish, ...]:
        return tuple(toolkit for toolkit in self.toolkits if toolkit.version != AUTO)

    @property
    def only_toolkit(self) -> str:
        """For the modules, which take one toolkit at a time."""
        if len(self.toolkits) > 1:
            raise Refusal("This module takes one toolkit version.", "Loop over them, or use the role.")
        return self.toolkits[0].version if self.toolkits else NONE

    def cudnn_for(self, toolkit: ToolkitWish, version: str | None) -> str:
        mapped = (cudnn for cuda, cudnn in self.cudnn_by_toolkit if version and starts_with(version, series(cuda)))
        return toolkit.cudnn or next(mapped, self.cudnn)


def read_catalog(added: object) -> Catalog:
    if not added:
        return Catalog()
    if not isinstance(added, Mapping):
        raise Refusal("gpufleet_catalog is not a mapping.", "Give it the keys gpus, drivers, toolkits or cudnn.")
    return Catalog().extended(added)


def read_wish(
    catalog: Catalog,
    *,
    driver: object = AUTO,
    kernel_modules: object = AUTO,
    source: object = AUTO,
    cuda: object = AUTO,
    cudnn: object = AUTO,
    frameworks: tuple[FrameworkWish, ...] = (),
    assume_gpus: object = None,
    platform: object = None,
    allow_replace: bool = False,
    compat: bool = False,
    manage: tuple[str, ...] = COMPONENTS,
) -> Wish:
    by_toolkit = cudnn if isinstance(cudnn, Mapping) else {}
    if len(by_toolkit) > MAX_ENTRIES:
        raise Refusal(f"cudnn_version has {len(by_toolkit)} entries.", f"Give at most {MAX_ENTRIES}.")
    pairs = [(_cuda(catalog, "A key of cudnn_version", key), _cudnn(catalog, by_toolkit[key])) for key in by_toolkit]
    if any(key in (AUTO, NONE) for key, _ in pairs):
        raise Refusal("A key of cudnn_version is no toolkit version.", 'Write it as {"12.9": "9.10", "13": "9"}.')
    gpus = [str(name).strip() for name in read_list("gpufleet_assume_gpus", assume_gpus or [])]
    return Wish(
        driver=read_driver_version("nvidia_driver_version", driver),
        kernel_modules=read_word("nvidia_driver_kernel_modules", kernel_modules, (AUTO, "open", "proprietary")),
        source=read_word("nvidia_driver_source", source, (AUTO, "nvidia", "distro", "runfile")),
        toolkits=_toolkits(catalog, cuda),
        cudnn=AUTO if isinstance(cudnn, Mapping) else _cudnn(catalog, cudnn),
        cudnn_by_toolkit=tuple(sorted(pairs, key=lambda pair: -len(numbers(pair[0])))),
        assume_gpus=tuple(name for name in gpus if name.lower() not in ("", NONE)),
        platform=read_word("gpufleet_platform", platform, PLATFORMS),
        frameworks=frameworks,
        allow_replace=allow_replace,
        compat=compat,
        manage=manage,
    )


def _cuda(catalog: Catalog, name: str, value: object) -> str:
    return read_cuda_version(name, value, {row.version for row in catalog.toolkits})


def _cudnn(catalog: Catalog, value: object) -> str:
    known = {series(row.version) for row in catalog.cudnn} if isinstance(value, float) else set()
    return read_cudnn_version("cudnn_version", value, known)


def _toolkits(catalog: Catalog, value: object) -> tuple[ToolkitWish, ...]:
    entries = read_list("cuda_toolkit_version", value)
    is_list = entries != [value]
    toolkits = [_toolkit(catalog, entry, is_list and index == 0) for index, entry in enumerate(entries)]
    versions = [toolkit.version for toolkit in toolkits]
    if versions == [NONE]:
        return ()
    if len(versions) > 1 and (AUTO in versions or NONE in versions):
        raise Refusal("cuda_toolkit_version mixes auto or none with versions.", "List versions only.")
    if len({series(version) for version in versions}) < len(versions):
        raise Refusal(
            f"cuda_toolkit_version names a series twice: {', '.join(versions)}.",
            "Keep one entry for each series: its packages share one directory.",
        )
    return tuple(toolkits)


def _toolkit(catalog: Catalog, entry: object, default: bool) -> ToolkitWish:
    if not isinstance(entry, Mapping):
        return ToolkitWish(_cuda(catalog, "cuda_toolkit_version", entry), default=default)
    _require_package_entry("cuda_toolkit_version", entry, ("version", "method", "cudnn"))
    cudnn = entry.get("cudnn")
    if isinstance(cudnn, Mapping):
        _require_package_entry("cudnn", cudnn, ("version", "method"))
        cudnn = cudnn.get("version", AUTO)
    return ToolkitWish(
        _cuda(catalog, "cuda_toolkit_version", entry.get("version", AUTO)),
        _cudnn(catalog, cudnn) if "cudnn" in entry else None,
        default,
    )


def _require_package_entry(name: str, entry: Mapping[object, object], keys: tuple[str, ...]) -> None:
    read_word(f"The method of a {name} entry", entry.get("method"), ("package",))
    unknown = [str(key) for key in entry if key not in keys]
    if unknown:
        raise Refusal(
            f"A {name} entry has the key {unknown[0]!r}, and this release installs whole packages only.",
            f"Use the keys {', '.join(keys)}.",
        )
