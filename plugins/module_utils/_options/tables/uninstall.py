"""The options of nvidia_uninstall."""

from __future__ import annotations

from ..option import FROM_VARIABLES, switch
from .container_toolkit import CONTAINER_OPTIONS

UNINSTALL = {
    **FROM_VARIABLES,
    "others": switch(
        "gpufleet_uninstall_others",
        "Also remove the packages of drivers, CUDA, cuDNN and the container toolkit that someone else installed. One"
        " that other software depends on stays. Check mode lists the rest in RV(others).",
    ),
    "allow_restart": CONTAINER_OPTIONS["allow_restart"]._replace(
        description="Restart a container engine whose default runtime is C(nvidia). Otherwise such a host is refused."
    ),
}
