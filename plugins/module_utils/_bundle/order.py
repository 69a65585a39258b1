"""One kind of host with one set of wishes, and the stacks that a bundle has to hold for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._catalog.catalog import Catalog
from .._options.container_toolkit import read_container_version
from .._options.driver_settings import DriverSettings, driver_wishes, read_driver_settings
from .._options.parsing import AUTO, NONE, read_list, read_switch, read_word
from .._options.placement import COMPONENTS, Placement
from .._options.requested_stack import FrameworkWish, ToolkitWish, Wish, read_wish
from .._probe.from_facts import host_from_facts
from .._probe.model import Driver, Host
from .._version import major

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
    has_driver: bool

    def variants(self) -> Iterator[Order]:
        """What else the same wishes may lead to on a host that has a driver."""
        wish, driver = self.wish, self.host.driver
        if not driver.installed_version or wish.driver == NONE:
            return
        order = self
        if wish.driver == str(major(driver.installed_version)):  # upgrade takes the newest release of a branch
            order = self._without_driver(wish)
            yield order
        if driver.source == "distro" and self.host.system.distribution == "ubuntu" and wish.prebuilt is None:
            yield replace(order, wish=replace(order.wish, prebuilt=True))

    def _without_driver(self, wish: Wish) -> Order:
        """But with its source and its kind of modules, unless the wish names others."""
        driver = self.host.driver
        source = driver.source if wish.source == AUTO and driver.source in ("nvidia", "distro") else wish.source
        modules = (
            driver.kernel_modules if wish.kernel_modules == AUTO and driver.kernel_modules else wish.kernel_modules
        )
        wish = replace(wish, source=str(source), kernel_modules=str(modules), manage=("driver",))
        return replace(self, host=replace(self.host, driver=Driver()), wish=wish)

    def present(self) -> Iterator[tuple[str, Order]]:
        """Each thing that the host has from packages, as an order for a host that lacks it."""
        host, driver = self.host, self.host.driver
        nothing = Wish(
            driver=NONE, toolkits=(), cudnn=NONE, assume_gpus=self.wish.assume_gpus, platform=self.wish.platform
        )
        if driver.installed_version and driver.source in ("nvidia", "distro"):
            wish = replace(
                nothing, driver=driver.installed_version, fabric_manager=self.wish.fabric_manager, site_key=True
            )
            order = replace(self._without_driver(wish), settings=DriverSettings())
            yield f"driver {wish.driver}", order
            if driver.source == "distro" and host.system.distribution == "ubuntu":
                yield "", replace(order, wish=replace(order.wish, prebuilt=True))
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
        frameworks=tuple(map(FrameworkWish.from_controller, wishes["gpufleet_framework"])),
        assume_gpus=wishes.get("gpufleet_assume_gpus"),
        platform=wishes.get("gpufleet_platform"),
        compat=read_switch("cuda_toolkit_compat", wishes.get("cuda_toolkit_compat")),
        **driver,
    )
    settings, system, host = read_driver_settings(options), facts["host"], host_from_facts(facts)
    kernels = [settings.kernel] if settings.kernel else [system.get("kernel"), system.get("next_boot_kernel")]
    container = read_container_version(wishes.get("nvidia_container_toolkit_version"))
    toolkit = _components("toolkit", "cuda_toolkit_components", wishes.get("cuda_toolkit_components"), ("full",))
    cudnn = _components("cudnn", "cudnn_components", wishes.get("cudnn_components"), ("runtime", "headers"))
    return Order(
        given["name"],
        host,
        tuple(dict.fromkeys(filter(None, kernels))),
        wish.with_components(toolkit, cudnn),
        settings,
        toolkit,
        cudnn,
        container if container != AUTO or read_switch(_CONTAINERS, wishes.get(_CONTAINERS)) else None,
        bool(host.driver.installed_version),
    )
