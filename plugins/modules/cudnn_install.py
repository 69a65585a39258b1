#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cudnn_install
short_description: Install or remove cuDNN
version_added: 0.1.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Installs cuDNN for one toolkit, and never changes the driver or a file of the toolkit.
  - Packages are held at their version, and allow one build of each cuDNN major on a host. Archives and conda
    put a copy into one toolkit's home, and need no root.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.cudnn
attributes:
  platform:
    details: Windows is tested under Wine only. The manual's page on Windows says what differs.
    platforms: [posix, windows]
  diff_mode:
    support: partial
    details: The files of an archive or conda are not shown.
"""

EXAMPLES = r"""
- name: Install the cuDNN that fits the default toolkit
  gpufleet.nvidia.cudnn_install:

- name: Install cuDNN 9.10 for CUDA 12, with the static libraries
  gpufleet.nvidia.cudnn_install:
    version: "9.10"
    cuda_version: 12
    components: [runtime, headers, static]

- name: Put a downloaded cuDNN into a toolkit on a shared file system
  gpufleet.nvidia.cudnn_install:
    src: /public/downloads/cudnn-10.0-linux-x64-v7.6.5.32.tgz
    cuda_home: /public/software/cuda-10.0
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
from ..module_utils._cuda.cudnn.component import CudnnComponent
from ..module_utils._options.tables.cudnn import ONE_CUDNN
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._session.entry import run_module


def main() -> None:
    run_module({**ONE_CUDNN, **PLANNED}, CudnnComponent().provision)


if __name__ == "__main__":
    main()
