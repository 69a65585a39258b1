"""Reads what the controller asks of a builder: one kind of host with one set of variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._catalog.catalog import Catalog
from .._catalog.systems import similar_system
from .._options.parsing import AUTO, read_list, read_switch, read_word
from .._options.placement import COMPONENT_CHOICES
from .._options.requested_stack import RequestedFramework, read_requested_stack
from .._options.tables.driver import DRIVER, read_driver_settings, requested_driver
from .._probe.from_facts import host_from_facts
from .._session.bundling import BundleRequest


def _components(kind: str, name: str, value: object, usual: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(read_word(name, part, COMPONENT_CHOICES[kind]) for part in read_list(name, value or usual))


def read_bundle_request(catalog: Catalog, given: Mapping[str, Any]) -> BundleRequest:
    facts, variables = given["facts"], given["wishes"]
    options = {name: variables.get(row.variable, row.default) for name, row in DRIVER.items() if row.in_bundle}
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
    toolkit = _components("toolkit", "cuda_toolkit_components", variables.get("cuda_toolkit_components"), ("full",))
    cudnn = _components("cudnn", "cudnn_components", variables.get("cudnn_components"), ("runtime", "headers"))
    return BundleRequest(
        name=given["name"],
        host=host,
        kernels=tuple(dict.fromkeys(filter(None, kernels))),
        requested=requested.with_components(toolkit, cudnn),
        variables=variables,
        driver_placement=settings.placement,
        has_driver=bool(host.driver.installed_version),
    )
