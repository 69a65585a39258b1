#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cuda_libraries
short_description: Install NCCL, cuTENSOR, cuSPARSELt, NVSHMEM or TensorRT for each toolkit
version_added: 0.7.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Gives each CUDA toolkit of the host the build for its CUDA, as held packages or inside the toolkit's home.
  - Never changes the driver.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.libraries
"""

EXAMPLES = r"""
- name: Install NCCL and a release of cuTENSOR
  gpufleet.nvidia.cuda_libraries:
    libraries:
      nccl: auto
      cutensor: "2.8"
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
from ..module_utils._cuda.libraries.component import LibrariesComponent
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._options.tables.libraries import LIBRARIES_CALL
from ..module_utils._session.entry import run_module


def main() -> None:
    run_module({**LIBRARIES_CALL, **PLANNED}, LibrariesComponent().provision)


if __name__ == "__main__":
    main()
