#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cuda_toolkit
short_description: Install or remove a CUDA Toolkit
version_added: 0.1.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Installs one toolkit beside any others, and never changes the driver.
  - A toolkit that it installs gets C(env.sh) to source, and its own gcc where the system's is too new.
  - Puts the default toolkit's C(nvcc) on PATH in login shells, and sets no C(LD_LIBRARY_PATH).
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.toolkit
attributes:
  platform:
    details: Windows is tested under Wine only. The manual's page on Windows says what differs.
    platforms: [posix, windows]
  diff_mode:
    support: partial
    details: The files of an archive, a runfile or conda are not shown.
"""

EXAMPLES = r"""
- name: Install the toolkit that fits
  gpufleet.nvidia.cuda_toolkit:

- name: Add CUDA 12.8 and make it the default
  gpufleet.nvidia.cuda_toolkit:
    version: "12.8"
    default: true

- name: Put the compiler and libraries of CUDA 12.4 on a shared file system, without root
  gpufleet.nvidia.cuda_toolkit:
    version: "12.4"
    prefix: /public/software/cuda-12.4
    components: [compiler, development]
    modulefiles: /public/modulefiles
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
stack:
  description: The choice and its reasons, as P(gpufleet.nvidia.resolve_stack#filter) gives them.
  returned: with state present
  type: dict
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._cuda.toolkit.component import ToolkitComponent
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._options.tables.toolkit import ONE_TOOLKIT
from ..module_utils._session.entry import run_module


def main() -> None:
    run_module({**ONE_TOOLKIT, **PLANNED}, ToolkitComponent().provision)


if __name__ == "__main__":
    main()
