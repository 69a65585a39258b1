"""The options that name a whole stack, made from the components' tables."""

from __future__ import annotations

from ..option import FROM_VARIABLES, Option, Table, task_option
from .container_toolkit import CONTAINER_TOOLKIT, IN_PROVISION
from .cudnn import CUDNN
from .driver import DRIVER
from .install import INSTALL
from .toolkit import TOOLKIT

_PARTS = {"driver": DRIVER, "toolkit": TOOLKIT, "cudnn": CUDNN}


def _named_for(part: str, table: Table) -> Table:
    """The part's name goes before the names that other parts have too. A state is no part of a stack."""
    names = {name: f"{part}_{name}" if name in ("version", "components") else name for name in table}
    return {names[name]: option for name, option in table.items() if name != "state"}


STACK = {
    **_named_for("driver", DRIVER),
    **_named_for("toolkit", TOOLKIT),
    **_named_for("cudnn", CUDNN),
    "framework": Option(
        "gpufleet_framework",
        "Pip requirements for PyTorch, TensorFlow or JAX, which choose the versions that are V(auto).",
        in_bundle=True,
    ),
    "by_family": task_option(
        "For C(ubuntu), C(debian) or C(el), its C(driver_version), C(source) or C(kernel_modules).", type="dict"
    ),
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
    "container_toolkit": task_option(
        "Its options, where the container toolkit is simulated too.", type="dict", suboptions=CONTAINER_TOOLKIT
    ),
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
BUNDLED = {
    str(option.variable): option
    for table in (STACK, IN_PROVISION, CONTAINER_TOOLKIT, INSTALL)
    for option in table.values()
    if option.in_bundle
}
