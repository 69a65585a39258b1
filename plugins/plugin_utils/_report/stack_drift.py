"""Compares a host's facts with the stack and the settings that it should have. The planner says what fits."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._catalog.catalog import Catalog
from ...module_utils._options.module_parameters import overruled, read_module_parameters
from ...module_utils._options.parsing import AUTO, NONE
from ...module_utils._options.placement import Placement
from ...module_utils._options.requested_stack import RequestedStack
from ...module_utils._options.tables.driver import DriverSettings
from ...module_utils._plan.conflict import Conflict
from ...module_utils._plan.cudnn_choice import CudnnChoice
from ...module_utils._plan.environments import with_installed_builds
from ...module_utils._plan.stack import Stack, resolve
from ...module_utils._plan.toolkit_choice import ToolkitChoice
from ...module_utils._probe.environments import Build
from ...module_utils._probe.model import Host
from ...module_utils._text import some
from ...module_utils._version import agree, major, numbers, series
from .container_drift import container_drift
from .drift_model import PROVISION, SETTING, VERSION, Drift, lacks, leftover
from .expected import Expected

Record = Mapping[str, Any]  # the fact `record`

_NO_RECORD: Record = {
    **dict.fromkeys(("driver_version", "driver_source", "loaded_parameters", "peermem")),
    **dict.fromkeys(("toolkits", "cudnn_packages", "module_parameters"), ()),
}
_UPGRADE = "run the playbook gpufleet.nvidia.upgrade"


def stack_drift(host: Host, facts: Mapping[str, Any], expected: Expected) -> Iterator[Drift]:
    record = facts.get("record")
    if not record:  # facts of an earlier release, which do not tell the settings
        record, expected = _NO_RECORD, replace(expected, driver=DriverSettings())
    if "driver" in expected.absent:
        if version := record["driver_version"]:
            yield leftover(f"Driver {version}", "nvidia_driver", {"nvidia_driver_state": "absent"})
    elif expected.requested.driver != NONE:
        yield from _driver_version(host, record, expected)
        yield from _driver_settings(host, record, expected.driver)
        is_off = any(gpu.get("persistence_mode") == "disabled" for gpu in facts["gpus"])
        if is_off and expected.driver.persistence and record["driver_version"]:
            fix = "Run `systemctl restart nvidia-persistenced` there."
            yield Drift(SETTING, "nvidia_driver_persistence is true, and persistence mode is off.", fix)
    yield from container_drift(facts, expected)
    yield from _libraries(host, record, expected)


def _plan(host: Host, requested: RequestedStack, catalog: Catalog) -> Stack:
    """Raises the refusals that are no difference from the request, such as an unsupported system."""
    stack = resolve(host, replace(requested, allow_replace=False, take_over=False), catalog)
    if stack.conflict and not isinstance(stack.conflict, Conflict):
        raise stack.conflict
    return stack


def _driver_version(host: Host, record: Record, expected: Expected) -> Iterator[Drift]:
    requested, recorded = expected.requested, record["driver_version"]
    present = host.driver.installed_version or host.driver.loaded_version
    if recorded == present and host.driver.source != "runfile":  # the facts can only guess the source
        host = replace(host, driver=replace(host.driver, source=record["driver_source"]))
    if {requested.driver, requested.kernel_modules, requested.source} != {AUTO}:
        # On its own, since a conflict ends a plan and would hide the other parts.
        stack = _plan(host, replace(requested, manage=("driver",), toolkits=(), frameworks=()), expected.catalog)
        if present and stack.conflict:
            yield Drift(VERSION, stack.conflict.cause, f"To move the host, {_UPGRADE}.")
            return
        if not present and (stack.conflict or stack.driver):
            yield Drift(VERSION, "A driver is asked for, and none is installed.", f"To install it, {PROVISION}.")
            return
    if recorded and not agree(recorded, present or "0") and len(numbers(requested.driver)) < 2:
        yield Drift(
            VERSION,
            f"The driver is {present or 'gone'}, and gpufleet.nvidia installed {recorded}.",
            f"To go back, {_UPGRADE} with nvidia_driver_version: {recorded}. To keep it, name it in that variable."
            if present
            else f"To install it again, {PROVISION}.",
        )


def _driver_settings(host: Host, record: Record, wanted: DriverSettings) -> Iterator[Drift]:
    system = host.system
    if not host.driver.installed_version or system.platform != "linux" or system.driver_owner or not system.row:
        return
    written = read_module_parameters(record["module_parameters"]) or {}
    if wanted.module_parameters not in (None, written):
        has = "; ".join(record["module_parameters"]) or "none"
        message = f"The module's parameters are not those of nvidia_driver_module_parameters. The host has: {has}."
        yield Drift(SETTING, message, f"To set them, {PROVISION}.")
    elif names := overruled(written, record["loaded_parameters"] or ""):
        fix = "Drain the host and reboot it. If that does not help, look at the kernel's command line."
        yield Drift(SETTING, f"The loaded module has another value than was set for {some(names)}.", fix)
    if wanted.peermem not in (None, record["peermem"]):
        state = "set" if record["peermem"] else "not set"
        message = f"nvidia_driver_peermem is {str(wanted.peermem).lower()}, and the module is {state} to load at boot."
        yield Drift(SETTING, message, f"To change that, {PROVISION}.")


def _libraries(host: Host, record: Record, expected: Expected) -> Iterator[Drift]:
    """`auto` asks for nothing in particular and keeps what is there, so then nothing is missing or left over."""
    requested = expected.requested.with_placements(lambda placement: _on_host(placement, host))
    builds = {row["path"]: [Build(**build) for build in row["builds"]] for row in record.get("environments", ())}
    requested = with_installed_builds(requested, lambda path: builds.get(path, ()))
    requested = requested.without(("driver", *expected.absent))
    chooses = bool(requested.frameworks) or [entry.version for entry in requested.toolkits] != [AUTO]
    names_cudnn = any(cudnn.named for cudnn in requested.all_cudnn)
    if not (chooses or names_cudnn or expected.modulefiles or "cudnn" in expected.absent):
        return
    stack = _plan(host, requested, expected.catalog)
    if stack.conflict:
        yield Drift(VERSION, stack.conflict.cause, stack.conflict.fix)
        return
    toolkits = [toolkit for toolkit, __ in stack.toolkits if toolkit]
    copies = list(dict.fromkeys(cudnn for __, cudnn in stack.toolkits if cudnn))
    for toolkit in toolkits:
        if toolkit.installed:
            yield from _toolkit_settings(toolkit, record, expected.modulefiles)
        elif chooses:
            prefix = toolkit.requested.placement.prefix
            place = f" in {prefix}" if prefix else ""
            yield lacks(f"CUDA {toolkit.version}{place}", [row.version for row in host.toolkits])
    for cudnn in (cudnn for cudnn in copies if cudnn.named and not cudnn.installed):
        yield lacks(f"cuDNN {cudnn.version} for CUDA {cudnn.cuda_major}", [row.version for row in host.cudnn])
    # A removal names a version that the locked stack lacks.
    unlocked = {"gpufleet_lockfile": "", "gpufleet_same_stack": ""} if requested.locked_by else {}
    if chooses:
        yield from _leftover_toolkits(record, toolkits, unlocked)
    if "cudnn" in expected.absent or (chooses and requested.cudnn != NONE):
        yield from _leftover_cudnn(record, copies, unlocked)


def _on_host(placement: Placement, host: Host) -> Placement:
    """Without its source, which only the host can open. A prefix may be a link, start with ~ or name an environment."""
    prefix = placement.prefix and os.path.normpath(placement.prefix)
    homes = [row.path for row in host.toolkits] + [os.path.dirname(row.path) for row in host.cudnn]
    if prefix and prefix not in homes:
        prefix = next((home for home in homes if home.endswith("/" + prefix.lstrip("~/"))), prefix)
    return Placement(placement.method, prefix, components=placement.components)


def _toolkit_settings(toolkit: ToolkitChoice, record: Record, modulefiles: str | None) -> Iterator[Drift]:
    if not toolkit.installed or toolkit.method == "conda":
        return
    name, fix = f"CUDA {series(toolkit.version)}", f"To change that, {PROVISION}."
    if toolkit.requested.default and not toolkit.installed.default:
        yield Drift(SETTING, f"{name} is first in the list, and is not the default toolkit.", fix)
    listed = [row["modulefile"] or "" for row in record["toolkits"] if row["path"] == toolkit.path]
    if modulefiles and listed and f"{modulefiles.lstrip('~').rstrip('/')}/cuda/" not in listed[0]:
        yield Drift(SETTING, f"{name} has no modulefile in {modulefiles}.", fix)


def _leftover_toolkits(record: Record, wanted: list[ToolkitChoice], more: Mapping[str, str]) -> Iterator[Drift]:
    for row in (row for row in record["toolkits"] if all(row["path"] != toolkit.path for toolkit in wanted)):
        version = series(row["version"] or AUTO)
        entry = version if row["path"] == f"/usr/local/cuda-{version}" else {"version": version, "prefix": row["path"]}
        modulefile = f", with its modulefile {row['modulefile']}," if row["modulefile"] else ""
        variables = {"cuda_toolkit_state": "absent", "cuda_toolkit_version": entry, **more}
        yield leftover(f"CUDA {version} in {row['path']}{modulefile}", "cuda_toolkit", variables)


def _leftover_cudnn(record: Record, wanted: list[CudnnChoice], more: Mapping[str, str]) -> Iterator[Drift]:
    """A copy in a toolkit's home goes with that toolkit, so these are the packages."""
    for row in record["cudnn_packages"]:
        version, cuda = row["version"], row["cuda_major"]
        if not any(cudnn.cuda_major == cuda and agree(cudnn.version, str(major(version))) for cudnn in wanted):
            entry = {"version": version, "method": "package"}
            variables = {"cudnn_state": "absent", "cudnn_version": entry, "cuda_toolkit_version": AUTO, **more}
            yield leftover(f"cuDNN {version} for CUDA {cuda}", "cudnn", variables)
