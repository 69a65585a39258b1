"""The options that name a whole stack, made from the components' tables."""

from __future__ import annotations

from ..option import FROM_VARIABLES, Option, Table, task_option
from .add_ons import ADD_ON_ROWS, ADD_ONS, PLANNED_ADD_ONS
from .cudnn import CUDNN_OPTIONS
from .driver import DRIVER_OPTIONS
from .install import INSTALL
from .toolkit import TOOLKIT_OPTIONS

# The components, by their names in `manage` and in a plan's steps. The planner chooses these three together.
_PARTS = {"driver": DRIVER_OPTIONS, "toolkit": TOOLKIT_OPTIONS, "cudnn": CUDNN_OPTIONS}


def _roles() -> dict[str, Table]:
    """The rows of each role's own variables. An add-on may share the role of another component."""
    roles: dict[str, Table] = {str(rows["state"].variable).removesuffix("_state"): rows for rows in _PARTS.values()}
    for add_on in ADD_ONS.values():
        if add_on.role:
            rows = {row.variable: row for row in add_on.table.values() if row.variable}
            roles[add_on.role] = {**roles.get(add_on.role, {}), **rows}
    return roles


ROLES = _roles()


def _options_of_parts() -> Table:
    """The part's name goes before the names that other parts have too. A state is no part of a stack."""
    rows = [(part, name, row) for part, table in _PARTS.items() for name, row in table.items() if name != "state"]
    return {f"{part}_{name}" if name in ("version", "components") else name: row for part, name, row in rows}


STACK = {
    **_options_of_parts(),
    "framework": Option(
        "gpufleet_framework",
        "Pip requirements for PyTorch, TensorFlow or JAX, which choose the versions that are V(auto).",
        in_bundle=True,
    ),
    "by_family": task_option(
        "By family, such as C(ubuntu) or C(el), its C(driver_version), C(source) or C(kernel_modules).", type="dict"
    ),
    "locked": task_option("Internal. The entries of C(gpufleet_lockfile) or C(gpufleet_same_stack).", type="dict"),
}

# The module nvidia_stack_info.
PLAN = {
    **STACK,
    **FROM_VARIABLES,
    **{f"{part}_state": table["state"] for part, table in _PARTS.items()},
    "manage": task_option(
        "The parts to simulate. The versions of the others only bound the choice.",
        type="list",
        default=list(_PARTS),
        choices=list(_PARTS),
    ),
    **PLANNED_ADD_ONS,
    "describe": task_option(
        "Internal. Simulate nothing, and return the host's V(entry) for a lockfile, or its repositories' V(offers).",
        type="str",
        choices=("entry", "offers"),
    ),
    "variables_of": task_option("Internal. The host whose variables a delegated task reads.", type="str"),
    "keep_index": task_option(
        "Where there is work to do, leave the refreshed package index on the host. Not in check mode.",
        type="bool",
        default=False,
    ),
    "verify": task_option(
        "Options of M(gpufleet.nvidia.cuda_verify). With them, RV(steps) also says whether the host has to be verified:"
        " after a change, and where its facts show an error or a check has not passed since it booted.",
        type="dict",
    ),
}

# The rows that decide which files a bundle needs, by variable.
BUNDLED = {str(row.variable): row for row in (*STACK.values(), *ADD_ON_ROWS, *INSTALL.values()) if row.in_bundle}
