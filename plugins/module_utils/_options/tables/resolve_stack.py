"""The options of the filter resolve_stack."""

from __future__ import annotations

from ..option import task_option
from .install import INSTALL
from .stack import STACK

_OF_THE_DRIVER = ("kernel_modules", "source", "compute_only", "prebuilt", "fabric_manager", "take_over")

RESOLVE_STACK = {
    "driver": STACK["driver_version"],
    "cuda": STACK["toolkit_version"],
    "cudnn": STACK["cudnn_version"],
    **{name: STACK[name] for name in (*_OF_THE_DRIVER, "allow_replace", "compat", "framework")},
    **{name: INSTALL[name] for name in ("platform", "assume_gpus")},
    "catalog": INSTALL["catalog"]._replace(type="dict"),
    "site_key": task_option(
        "Whether a signing key will be given, so that Secure Boot takes any source.", type="bool", default=False
    ),
}
