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
  - gpufleet.nvidia._install
  - gpufleet.nvidia._install.compat
  - gpufleet.nvidia._install.changes
  - gpufleet.nvidia._install.index
  - gpufleet.nvidia._install.driver_version
options:
  version:
    description:
      - A major such as V(9), a series such as V(9.10), a full version, V(auto) or V(none).
      - Quote it, since YAML reads 9.10 as 9.1.
      - V(auto) keeps a cuDNN that fits, or takes the newest for the toolkit and the GPUs.
        With no GPU it installs nothing.
    type: raw
    default: auto
  cuda_version:
    description:
      - The CUDA to build on, such as V(12) or V(12.9).
      - V(auto) is the default toolkit's, or with no toolkit the newest that the driver and the GPUs run.
    type: raw
    default: auto
  state:
    description:
      - V(absent) removes that cuDNN if this collection installed it; with O(version=auto), all such.
      - V(repaired) only puts back the missing and damaged files of what this collection installed in O(cuda_home).
        V(present) does that too.
    type: str
    choices: [present, absent, repaired]
    default: present
  method:
    description:
      - V(auto) follows the toolkit. For a packaged one it is packages, or an archive where they lack the version or
        another build has their place.
    type: str
    choices: [auto, package, archive, conda]
    default: auto
  cuda_home:
    description:
      - The toolkit's home or the conda environment to install into. With O(state=absent) it is all that is needed.
    type: str
  src:
    description:
      - A URL or a path on the host, of an archive, NVIDIA's wheel, an unpacked folder or a local-repository installer.
      - Method, version and CUDA major follow from it.
    type: str
  checksum:
    description: The SHA-256 of O(src), as C(sha256:...). A URL needs one.
    type: str
  replace:
    description: Replace a cuDNN that was copied into O(cuda_home) by hand.
    type: bool
    default: false
  components:
    description: What to install. The runtime always comes; the static libraries double the size.
    type: list
    elements: str
    choices: [runtime, headers, static]
    default: [runtime, headers]
attributes:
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

from ..module_utils._cuda.cudnn.component import CudnnComponent
from ..module_utils._options.placement import METHODS
from ..module_utils._session.entry import (
    COMPAT_OPTION,
    CUDNN_COMPONENTS_OPTION,
    INDEX_OPTIONS,
    STATE_OPTION,
    VERSION_OPTION,
    run_module,
)

OPTIONS = {
    "version": VERSION_OPTION,
    "cuda_version": VERSION_OPTION,
    "state": {**STATE_OPTION, "choices": ["present", "absent", "repaired"]},
    "method": {"type": "str", "choices": list(METHODS["cudnn"]), "default": "auto"},
    "components": CUDNN_COMPONENTS_OPTION,
    "cuda_home": {"type": "str"},
    "src": {"type": "str"},
    "checksum": {"type": "str"},
    "replace": {"type": "bool", "default": False},
    "driver_version": VERSION_OPTION,
    "compat": COMPAT_OPTION,
    **INDEX_OPTIONS,
}


def main() -> None:
    run_module(OPTIONS, CudnnComponent().provision)


if __name__ == "__main__":
    main()
