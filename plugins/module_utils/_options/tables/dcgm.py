"""The options of DCGM and its exporter."""

from __future__ import annotations

from ..option import Option, switch, task_option
from ..parsing import AUTO
from .install import state_option

DCGM_OPTIONS = {
    "state": state_option("nvidia_dcgm_state", "That needs no C(gpufleet_dcgm)."),
    "version": Option(
        "nvidia_dcgm_version",
        'V(auto) keeps what is there or takes the newest, with no hold. V("4.5") or V(4.5.3) is installed and held.',
        default=AUTO,
        in_bundle=True,
    ),
    "exporter": switch(
        "nvidia_dcgm_exporter",
        "Also run DCGM's exporter for Prometheus. V(false) removes one that this collection installed.",
        in_bundle=True,
    ),
    "exporter_address": Option(
        "nvidia_dcgm_exporter_address",
        "The IP address and port on which the exporter listens, with no login. V(0.0.0.0) is every address.",
        default="127.0.0.1:9400",
    ),
}

DCGM_IN_PROVISION = switch("gpufleet_dcgm", "Whether the playbooks install it.", in_bundle=True)

# The module nvidia_dcgm.
DCGM_CALL = {
    **DCGM_OPTIONS,
    "exporter_version": task_option("Internal. The exporter's version in a lockfile.", default=AUTO),
    "driver_version": task_option("The driver to plan for, where it is about to change.", default=AUTO),
}
