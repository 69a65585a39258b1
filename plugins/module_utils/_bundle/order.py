"""One kind of host with one set of requested versions, and the stacks that a bundle has to hold for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._catalog.catalog import Catalog
from .._catalog.systems import similar_system
from .._options.container_toolkit import read_container_version
from .._options.driver_settings import DriverSettings, read_driver_settings, requested_driver
from .._options.parsing import AUTO, NONE, read_list, read_switch, read_word
from .._options.placement import COMPONENTS, Placement
from .._options.requested_stack import RequestedFramework, RequestedStack, RequestedToolkit, read_requested_stack
from .._probe.from_facts import host_from_facts
from .._probe.model import Driver, Host
from .._version import major

_CONTAINERS = "gpufleet_container_toolkit"
_DRIVER = ("kernel_modules", "source", "compute_only", "prebuilt", "fabric_manager", "src", "checksum", "kernel")
# The roles' variables that decide which files a host needs.
STACK_VARIABLES = (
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
    requested: RequestedStack
    settings: DriverSettings
    toolkit_components: tuple[str, ...]
    cudnn_components: tuple[str, ...]
    container_toolkit: str | None  # its version
    has_driver: bool

    @property
    def _may_be_prebuilt(self) -> bool:
        """Facts do not tell whether the host's driver is."""
        return self.host.driver.source == "distro" and similar_system(self.host.system.distribution).has_signed_modules

    def variants(self) -> Iterator[Order]:
        """What else the same request may lead to on a host that has a driver."""
        requested, driver = self.requested, self.host.driver
        if not driver.installed_version or requested.driver == NONE:
            return
        order = self
        if requested.driver == str(major(driver.installed_version)):  # upgrade takes the newest release of a branch
            order = self._without_driver(requested)
            yield order
        if self._may_be_prebuilt and requested.prebuilt is None:
            yield replace(order, requested=replace(order.requested, prebuilt=True))

    def _without_driver(self, requested: RequestedStack) -> Order:
        """As for a host with no driver. Its source and kind of modules stay, unless the request names others."""
        driver = self.host.driver
        source = (
            driver.source if requested.source == AUTO and driver.source in ("nvidia", "distro") else requested.source
        )
        modules = (
            driver.kernel_modules
            if requested.kernel_modules == AUTO and driver.kernel_modules
            else requested.kernel_modules
        )
        requested = replace(requested, source=str(source), kernel_modules=str(modules), manage=("driver",))
        return replace(self, host=replace(self.host, driver=Driver()), requested=requested)

    def present(self) -> Iterator[tuple[str, Order]]:
        """Each thing that the host has from packages, as an order for a host that lacks it."""
        host, driver = self.host, self.host.driver
        nothing = RequestedStack(
            driver=NONE,
            toolkits=(),
            cudnn=NONE,
            assume_gpus=self.requested.assume_gpus,
            platform=self.requested.platform,
        )
        if driver.installed_version and driver.source in ("nvidia", "distro"):
            requested = replace(
                nothing, driver=driver.installed_version, fabric_manager=self.requested.fabric_manager, site_key=True
            )
            order = replace(self._without_driver(requested), settings=DriverSettings())
            yield f"driver {requested.driver}", order
            if self._may_be_prebuilt:
                yield "", replace(order, requested=replace(order.requested, prebuilt=True))
        bare, packaged = replace(host, toolkits=(), cudnn=()), Placement("package")
        for toolkit in host.toolkits:
            if toolkit.version and toolkit.method == "package" and toolkit.path != "/usr":
                requested = replace(nothing, toolkits=(RequestedToolkit(toolkit.version, placement=packaged),))
                yield f"CUDA {toolkit.version}", replace(self, host=bare, requested=requested)
        for copy in host.cudnn:
            if copy.version and copy.cuda_major and copy.method == "package":
                placement = replace(packaged, cuda_major=copy.cuda_major)
                requested = replace(nothing, cudnn=copy.version, cudnn_placement=placement, manage=("cudnn",))
                yield f"cuDNN {copy.version}", replace(self, host=bare, requested=requested)


def _components(kind: str, name: str, value: object, usual: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(read_word(name, part, COMPONENTS[kind]) for part in read_list(name, value or usual))


def read_order(catalog: Catalog, given: Mapping[str, Any]) -> Order:
    facts, variables = given["facts"], given["wishes"]
    options = {name: variables.get(f"nvidia_driver_{name}", AUTO) for name in _DRIVER[:5]}
    options.update({name: str(variables.get(f"nvidia_driver_{name}") or "") for name in _DRIVER[5:]})
    # Whether a host may replace its driver, and can sign a module, shows when the bundle is used.
    driver = {**requested_driver(options), "allow_replace": True}
    driver["site_key"] = (
        bool(variables.get("signs_modules")) or not similar_system(facts["host"].get("distribution")).has_signed_modules
    )
    requested = read_requested_stack(
        catalog,
        driver=variables.get("nvidia_driver_version", AUTO),
        cuda=variables.get("cuda_toolkit_version", AUTO),
        cudnn=variables.get("cudnn_version", AUTO),
        frameworks=tuple(map(RequestedFramework.from_controller, variables["gpufleet_framework"])),
        assume_gpus=variables.get("gpufleet_assume_gpus"),
        platform=variables.get("gpufleet_platform"),
        compat=read_switch("cuda_toolkit_compat", variables.get("cuda_toolkit_compat")),
        **driver,
    )
    settings, system, host = read_driver_settings(options), facts["host"], host_from_facts(facts)
    kernels = [settings.kernel] if settings.kernel else [system.get("kernel"), system.get("next_boot_kernel")]
    container = read_container_version(variables.get("nvidia_container_toolkit_version"))
    toolkit = _components("toolkit", "cuda_toolkit_components", variables.get("cuda_toolkit_components"), ("full",))
    cudnn = _components("cudnn", "cudnn_components", variables.get("cudnn_components"), ("runtime", "headers"))
    return Order(
        given["name"],
        host,
        tuple(dict.fromkeys(filter(None, kernels))),
        requested.with_components(toolkit, cudnn),
        settings,
        toolkit,
        cudnn,
        container if container != AUTO or read_switch(_CONTAINERS, variables.get(_CONTAINERS)) else None,
        bool(host.driver.installed_version),
    )
