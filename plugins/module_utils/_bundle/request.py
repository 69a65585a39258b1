"""Reads what the controller asks of a builder: one kind of host with one set of variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._catalog.catalog import Catalog
from .._options.requested_stack import read_requested_stack, stack_arguments
from .._options.tables.driver import read_driver_settings
from .._options.tables.stack import STACK
from .._plan.locked import container_version, driver_checksum, find_locked, with_locked
from .._probe.from_facts import host_from_facts
from .._session.bundling import BundleRequest


def read_bundle_request(catalog: Catalog, given: Mapping[str, Any]) -> BundleRequest:
    variables, system, host = given["wishes"], given["facts"]["host"], host_from_facts(given["facts"])
    options = {name: variables.get(row.variable, row.default) for name, row in STACK.items() if row.in_bundle}
    arguments = stack_arguments(options)
    arguments.update(assume_gpus=variables.get("gpufleet_assume_gpus"), platform=variables.get("gpufleet_platform"))
    # Whether a host may replace its driver, and can sign a module, shows when the bundle is used.
    has_signed_modules = host.system.similar_row.has_signed_modules
    arguments.update(allow_replace=True, site_key=bool(variables.get("signs_modules")) or not has_signed_modules)
    settings = read_driver_settings(options)
    kernels = [settings.kernel] if settings.kernel else [system.get("kernel"), system.get("next_boot_kernel")]
    requested, option = read_requested_stack(catalog, **arguments), variables.get("locked")
    locked = find_locked(host, requested, catalog, option)
    if locked and locked.container_toolkit:
        name = "nvidia_container_toolkit_version"
        variables = {**variables, name: container_version(variables.get(name), locked)}
    return BundleRequest(
        name=given["name"],
        host=host,
        kernels=tuple(dict.fromkeys(filter(None, kernels))),
        requested=with_locked(host, requested, catalog, option),
        variables=variables,
        driver_placement=replace(settings.placement, checksum=driver_checksum(settings.placement, locked)),
        has_driver=bool(host.driver.installed_version),
        facts=given["facts"],
        locked=locked,
    )
