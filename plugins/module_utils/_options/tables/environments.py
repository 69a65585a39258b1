"""The options of the virtual environments."""

from __future__ import annotations

from ..option import Option, task_option
from .install import state_option

ENVIRONMENT_OPTIONS = {
    "state": state_option(
        "gpufleet_environments_state", "Without C(gpufleet_environments), that is all of them."
    )._replace(in_bundle=True),
    "environments": Option(
        "gpufleet_environments",
        "A mapping from an absolute path to pip requirements, as a list or as the text of a file. In their place,"
        " a path can have a mapping of C(requirements), C(python) and C(state).",
        secret=True,
        in_bundle=True,
    ),
}

# The module gpufleet_environments.
ENVIRONMENTS_MODULE = {
    **ENVIRONMENT_OPTIONS,
    "framework": Option(
        "gpufleet_framework", "Pip requirements for PyTorch, TensorFlow or JAX, for the environments that name none."
    ),
    "targets": task_option("Internal. By path, the builds and versions that a plan has chosen.", type="dict"),
}
