#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpufleet_environments
short_description: Make virtual environments with the framework builds that fit the host
version_added: 0.7.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Makes each path a virtual environment, with the build of PyTorch, TensorFlow or JAX that fits the host.
  - pip runs as the owner of the path. A directory that holds anything else is refused, and is not changed.
  - A changed environment is made beside the one in use, and takes its place only when its frameworks import.
  - A host with no NVIDIA GPU gets no environment with a CUDA build, unless O(assume_gpus) is set.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.environments
"""

EXAMPLES = r"""
- name: Keep two releases of PyTorch side by side
  gpufleet.nvidia.gpufleet_environments:
    environments:
      /opt/envs/train: [torch==2.8, numpy]
      /opt/envs/older: torch==2.7
"""

RETURN = r"""
changes:
  description: What was done, or in check mode would be, in order.
  returned: always
  type: list
  elements: str
notes:
  description: The warnings of this run.
  returned: always
  type: list
  elements: str
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._environments.component import EnvironmentsComponent
from ..module_utils._options.tables.environments import ENVIRONMENTS_MODULE
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._session.entry import run_module


def main() -> None:
    run_module({**ENVIRONMENTS_MODULE, **PLANNED}, EnvironmentsComponent().provision)


if __name__ == "__main__":
    main()
