"""One kind of host with one set of wishes, and the stacks that a bundle has to hold for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._catalog.catalog import Catalog
from .._plan.container_wish import read_container_version
from .._plan.driver_settings import DriverSettings, driver_wishes, read_driver_settings
from .._plan.placement import COMPONENTS, Placement
from .._plan.typed import AUTO, NONE, read_list, read_switch, read_word
from .._plan.wish import FrameworkWish, ToolkitWish, Wish, read_wish
from .._probe.from_facts import host_from_facts
from .._probe.model import Driver, Host

_CONTAINERS = "gpufleet_container_toolkit"
_DRIVER = ("kernel_modules", "source", "compute_only", "prebuilt", "fabric_manager", "src", "checksum", "kernel")
# The roles' variables that decide which files a host needs.
WISHES = (
    "nvidia_driver_version",
    *(f"nvidia_driver_{name}" for name in _DRIVER),
    "cuda_toolkit_version",
    "cuda_toolkit_components",
    "cuda_toolkit_compat",
    "cudnn_version",
    "cudnn_components",
    _CONTAINERS,
    "nvidia_container_toolkit_version",
    "gpufleet_framework",
    "gpufleet_assume_gpus",
    "gpufleet_platform",
)


@dataclass(frozen=True)
class Order:
    name: str
    host: Host
    kernels: tuple[str, ...]  # the first is the one that the driver cannot do without
    wish: Wish
    settings: DriverSettings
    toolkit_components: tuple[str, ...]
    cudnn_components: tuple[str, ...]
    container_toolkit: str | None  # its version

    def variants(self) -> Iterator[Wish]:
        """Facts do not tell the shape of an installed driver, which a replacement keeps."""
        wish, driver = self.wish, self.host.driver
        if driver.installed_version and wish.compute_only is None:
            yield replace(wish, compute_only=True)
        if driver.source == "distro" and self.host.system.distribution == "ubuntu" and wish.prebuilt is None:
            yield from (replace(wish, prebuilt=True, compute_only=only) for only in (False, True))

    def present(self) -> Iterator[tuple[str, Order]]:
        """Each thing that the host has from packages, as an order for a host that lacks it."""
        host, driver = self.host, self.host.driver
        nothing = Wish(
            driver=NONE, toolkits=(), cudnn=NONE, assume_gpus=self.wish.assume_gpus, platform=self.wish.platform
        )
        if driver.installed_version and driver.source in ("nvidia", "distro"):
            wish = replace(
                nothing,
                driver=driver.installed_version,
                kernel_modules=driver.kernel_modules or AUTO,
                source=driver.source,
                fabric_manager=self.wish.fabric_manager,
                site_key=True,
            )
            order = replace(self, wish=wish, settings=DriverSettings())
            fresh = replace(host, driver=Driver())
            for number, shape in enumerate((wish, *order.variants())):
                yield "" if number else f"driver {wish.driver}", replace(order, host=fresh, wish=shape)
        bare, packaged = replace(host, toolkits=(), cudnn=()), Placement("package")
        for toolkit in host.toolkits:
            if toolkit.version and toolkit.method == "package" and toolkit.path != "/usr":
                wish = replace(nothing, toolkits=(ToolkitWish(toolkit.version, placement=packaged),))
                yield f"CUDA {toolkit.version}", replace(self, host=bare, wish=wish)
        for copy in host.cudnn:
            if copy.version and copy.cuda_major and copy.method == "package":
                placement = replace(packaged, cuda_major=copy.cuda_major)
                wish = replace(nothing, cudnn=copy.version, cudnn_placement=placement, manage=("cudnn",))
                yield f"cuDNN {copy.version}", replace(self, host=bare, wish=wish)


def _components(kind: str, name: str, value: object, usual: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(read_word(name, part, COMPONENTS[kind]) for part in read_list(name, value or usual))


def read_order(catalog: Catalog, given: Mapping[str, Any]) -> Order:
    facts, wishes = given["facts"], given["wishes"]
    options = {name: wishes.get(f"nvidia_driver_{name}", AUTO) for name in _DRIVER[:5]}
    options.update({name: str(wishes.get(f"nvidia_driver_{name}") or "") for name in _DRIVER[5:]})
    # Whether a host may replace its driver, and can sign a module, shows when the bundle is used.
    driver = {**driver_wishes(options), "allow_replace": True}
    driver["site_key"] = bool(wishes.get("signs_modules")) or facts["host"].get("distribution") != "ubuntu"
    wish = read_wish(
        catalog,
        driver=wishes.get("nvidia_driver_version", AUTO),
        cuda=wishes.get("cuda_toolkit_version", AUTO),
        cudnn=wishes.get("cudnn_version", AUTO),
        frameworks=tuple(
            FrameworkWish(**{**entry, "releases": tuple(entry["releases"])}) for entry in wishes["gpufleet_framework"]
        ),
        assume_gpus=wishes.get("gpufleet_assume_gpus"),
        platform=wishes.get("gpufleet_platform"),
        compat=read_switch("cuda_toolkit_compat", wishes.get("cuda_toolkit_compat")),
        **driver,
    )
    settings, system = read_driver_settings(options), facts["host"]
    kernels = [settings.kernel] if settings.kernel else [system.get("kernel"), system.get("next_boot_kernel")]
    container = read_container_version(wishes.get("nvidia_container_toolkit_version"))
    return Order(
        given["name"],
        host_from_facts(facts),
        tuple(dict.fromkeys(filter(None, kernels))),
        wish,
        settings,
        _components("toolkit", "cuda_toolkit_components", wishes.get("cuda_toolkit_components"), ("full",)),
        _components("cudnn", "cudnn_components", wishes.get("cudnn_components"), ("runtime", "headers")),
        container if container != AUTO or read_switch(_CONTAINERS, wishes.get(_CONTAINERS)) else None,
    )
