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
  - gpufleet.nvidia._install
  - gpufleet.nvidia._install.compat
  - gpufleet.nvidia._install.changes
  - gpufleet.nvidia._install.index
  - gpufleet.nvidia._install.driver_version
options:
  version:
    description:
      - A series such as V(12.9), a release such as V(12.9.1), a major, V(auto) or V(none).
      - V(auto) keeps a toolkit that fits, or takes the newest that the driver and the GPUs run.
        With no GPU it installs nothing.
    type: raw
    default: auto
  state:
    description:
      - V(absent) removes that toolkit if this collection installed it; with O(version=auto), all such.
      - V(repaired) only puts back the missing and damaged files of what this collection installed in O(prefix).
        V(present) does that too.
    type: str
    choices: [present, absent, repaired]
    default: present
  method:
    description:
      - V(auto) is packages where the repository has the version and there is no O(prefix), else NVIDIA's
        redistributable archives, else the runfile.
      - Only packages need root.
    type: str
    choices: [auto, package, archive, runfile, conda]
    default: auto
  components:
    description: The parts to install. V(development) is the libraries with their headers.
    type: list
    elements: str
    choices: [full, compiler, runtime, development]
    default: [full]
  prefix:
    description: The toolkit's own home, C(/usr/local/cuda-X.Y) by default. For conda, an environment's name or path.
    type: str
  src:
    description: A runfile or a local-repository installer, as a URL or a path on the host. Method and version follow.
    type: str
  checksum:
    description: The SHA-256 of O(src), as C(sha256:...). A URL needs one.
    type: str
  modulefiles:
    description: A directory of MODULEPATH in which to list the toolkit as C(cuda/X.Y).
    type: path
  default:
    description: Point C(/usr/local/cuda) at this toolkit. Otherwise only a host's first toolkit gets the link.
    type: bool
    default: false
attributes:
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


from ..module_utils._cuda.toolkit.component import ToolkitComponent
from ..module_utils._options.placement import METHODS
from ..module_utils._session.entry import (
    COMPAT_OPTION,
    INDEX_OPTIONS,
    STATE_OPTION,
    TOOLKIT_COMPONENTS_OPTION,
    VERSION_OPTION,
    run_module,
)

OPTIONS = {
    "version": VERSION_OPTION,
    "state": {**STATE_OPTION, "choices": ["present", "absent", "repaired"]},
    "method": {"type": "str", "choices": list(METHODS["toolkit"]), "default": "auto"},
    "components": TOOLKIT_COMPONENTS_OPTION,
    "prefix": {"type": "str"},
    "src": {"type": "str"},
    "checksum": {"type": "str"},
    "modulefiles": {"type": "path"},
    "default": {"type": "bool", "default": False},
    "driver_version": VERSION_OPTION,
    "compat": COMPAT_OPTION,
    **INDEX_OPTIONS,
}


def main() -> None:
    run_module(OPTIONS, ToolkitComponent().provision)


if __name__ == "__main__":
    main()
