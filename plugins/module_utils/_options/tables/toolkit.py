"""The options of the CUDA Toolkit."""

from __future__ import annotations

from ..option import Option, switch, task_option
from ..parsing import AUTO
from ..placement import COMPONENT_CHOICES, METHODS
from .install import state_option

TOOLKIT_OPTIONS = {
    "version": Option(
        "cuda_toolkit_version",
        "A version such as V(12.9), a list whose first is the default toolkit, V(auto) or V(none). An entry may be a"
        " mapping of C(version), C(method), C(prefix), C(src), C(checksum), C(components), C(cudnn).",
        default=AUTO,
        in_bundle=True,
    ),
    "components": Option(
        "cuda_toolkit_components",
        "The parts to install: V(full), V(compiler), V(runtime), or V(development) for libraries with headers.",
        type="list",
        default=["full"],
        choices=COMPONENT_CHOICES["toolkit"],
        in_bundle=True,
    ),
    "modulefiles": Option(
        "cuda_toolkit_modulefiles", "A directory of MODULEPATH to list each toolkit in, as C(cuda/X.Y).", type="path"
    ),
    "compat": switch(
        "cuda_toolkit_compat",
        "Add C(cuda-compat) for a toolkit that is too new for the driver, where NVIDIA allows that. Jobs then need the"
        " toolkit's C(compat) directory on their library path.",
        in_bundle=True,
    ),
    "state": state_option("cuda_toolkit_state"),
}

# The module cuda_toolkit takes one entry of cuda_toolkit_version.
ONE_TOOLKIT = {
    **TOOLKIT_OPTIONS,
    "version": task_option(
        "A series such as V(12.9), a release such as V(12.9.1), a major, V(auto) or V(none). V(auto) keeps a toolkit"
        " that fits, or takes the newest that the driver and the GPUs run. With no GPU it installs nothing.",
        default=AUTO,
    ),
    "state": task_option(
        "V(absent) removes that version if this collection installed it; with O(version=auto), all such. V(repaired)"
        " only puts back missing and damaged files that it installed in the given directory. V(present) does that too.",
        type="str",
        default="present",
        choices=("present", "absent", "repaired"),
    ),
    "method": task_option(
        "V(auto) is packages where the repository has the version and there is no O(prefix), else NVIDIA's"
        " redistributable archives, else the runfile. Only packages need root.",
        type="str",
        default=AUTO,
        choices=METHODS["toolkit"],
    ),
    "prefix": task_option(
        "Its home, C(/usr/local/cuda-X.Y) by default. For conda, an environment's name or path.", type="str"
    ),
    "src": task_option(
        "A URL or a path on the host, of a runfile or a local-repository installer.", type="str", secret=True
    ),
    "checksum": task_option("The SHA-256 of O(src), as C(sha256:...). A URL needs one.", type="str"),
    "default": task_option(
        "Point C(/usr/local/cuda) at this toolkit. Otherwise only a host's first toolkit gets the link.",
        type="bool",
        default=False,
    ),
    "driver_version": task_option("The driver to plan for, where it is about to change.", default=AUTO),
}
