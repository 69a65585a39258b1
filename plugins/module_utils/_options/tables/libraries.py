"""The options of the libraries that go with a toolkit. `_options/libraries.py` reads the first."""

from __future__ import annotations

from ..option import Option, task_option
from .install import state_option

LIBRARY_OPTIONS = {
    "libraries": Option(
        "cuda_libraries",
        "Libraries for each toolkit, of V(nccl), V(cutensor), V(cusparselt), V(nvshmem) and V(tensorrt). A list of"
        " names, or a mapping from a name to a version or to C(version), C(method), C(src) and C(checksum).",
        default=[],
        in_bundle=True,
    ),
    "state": state_option("cuda_libraries_state", "Of the libraries: those that are named, or else all."),
}

# The module cuda_libraries.
LIBRARIES_CALL = {
    **LIBRARY_OPTIONS,
    "toolkits": task_option(
        "Internal. The C(version), C(path) and C(method) of each toolkit. By default, those that the host has.",
        type="list",
        elements="dict",
    ),
    "releases": task_option("Internal. What a lockfile has for the libraries.", type="dict"),
}
