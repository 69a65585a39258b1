"""What a host should have, by its variables and its lockfile or its group's one stack."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._catalog.catalog import Catalog
from ...module_utils._formats.lockfile import LockedStack
from ...module_utils._options.parsing import AUTO
from ...module_utils._options.requested_stack import (
    PLANNED_TOGETHER,
    RequestedStack,
    read_catalog,
    read_requested_stack,
    stack_arguments,
)
from ...module_utils._options.tables.add_ons import ADD_ON_ROWS
from ...module_utils._options.tables.container_toolkit import (
    CONTAINER_OPTIONS,
    IN_PROVISION,
    RequestedContainers,
    read_container_version,
    read_requested_containers,
)
from ...module_utils._options.tables.driver import DriverSettings, read_driver_settings
from ...module_utils._options.tables.install import INSTALL
from ...module_utils._options.tables.lock import LOCK
from ...module_utils._options.tables.stack import PLAN
from ...module_utils._plan.hardware import find_targets
from ...module_utils._plan.locked import container_version, find_locked, is_served, with_locked
from ...module_utils._probe.model import Host
from .._frameworks import frameworks_for_host
from .._legacy_variables import SWITCHES, TRANSLATED
from .._lock.option import lockfile_option
from .._variables import Variables

_OPTIONS = {
    **PLAN,
    **LOCK,
    **{name: INSTALL[name] for name in ("assume_gpus", "platform", "catalog")},
    **{f"container_{name}": row for name, row in CONTAINER_OPTIONS.items()},
    "with_containers": IN_PROVISION,
}
# The signing key decides nothing here, and may come from a vault or a slow lookup.
VARIABLES = [row.variable for name, row in _OPTIONS.items() if row.variable and not name.startswith("signing_")]
VARIABLES += [switch.name for switch in SWITCHES.values()]
VARIABLES += TRANSLATED
VARIABLES += [row.variable for row in ADD_ON_ROWS if row.variable and not row.secret and row.variable not in VARIABLES]
VARIABLES += ["gpufleet_environments"]


@dataclass(frozen=True)
class Expected:
    requested: RequestedStack
    catalog: Catalog
    driver: DriverSettings
    modulefiles: str | None
    containers: RequestedContainers | None  # where the playbooks install the container toolkit
    container_toolkit: str  # a version, or auto
    absent: tuple[str, ...]  # the parts whose state is absent
    locked: LockedStack | None = None


def read_expected(variables: Variables, host: Host, same_stack: Mapping[str, Any] | None) -> Expected:
    """`same_stack` is the choice for the host's group, as the module option `locked`."""
    options = {name: row.default for name, row in _OPTIONS.items()}
    options.update(variables.read_stack(variables.read(_OPTIONS)))
    options.update((options["by_family"] or {}).get(host.system.similar_row.family, {}))
    options["framework"] = frameworks_for_host(options["framework"] or [])
    catalog, shared = read_catalog(options["catalog"]), {name: options[name] for name in ("assume_gpus", "platform")}
    requested = read_requested_stack(catalog, **shared, **stack_arguments(options))

    lock = lockfile_option(variables) or same_stack
    locked, container = find_locked(host, requested, catalog, lock), options["container_version"]
    if options["container_state"] == "absent":
        container = AUTO
    elif locked and locked.container_toolkit and options["with_containers"]:
        container = container_version(container, locked)
    containers = read_requested_containers({name: options[f"container_{name}"] for name in CONTAINER_OPTIONS})
    has_use = containers.version != AUTO or find_targets(host, requested.assume_gpus, catalog, [])
    return Expected(
        with_locked(host, requested, catalog, lock),
        catalog,
        read_driver_settings(options),
        options["modulefiles"],
        containers if options["with_containers"] and has_use and is_served(host, requested) else None,
        read_container_version(container),
        absent=tuple(part for part in (*PLANNED_TOGETHER, "container") if options[f"{part}_state"] == "absent"),
        locked=locked,
    )
