#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cudnn_install
short_description: Install or remove cuDNN
version_added: 0.1.0
author: The gpufleet.nvidia contributors
description:
  - Installs cuDNN 8 or 9 for one CUDA major, holds it at that version, and never changes the driver.
  - Packages allow one build of each cuDNN major on a host.
extends_documentation_fragment:
  - gpufleet.nvidia._install
  - gpufleet.nvidia._install.compat
  - gpufleet.nvidia._install.changes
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
    description: V(absent) removes that cuDNN if this collection installed it; with O(version=auto), all such.
    type: str
    choices: [present, absent]
    default: present
  method:
    description: How to install it.
    type: str
    choices: [package]
    default: package
  components:
    description: What to install. The runtime always comes; the static libraries double the size.
    type: list
    elements: str
    choices: [runtime, headers, static]
    default: [runtime, headers]
"""

EXAMPLES = r"""
- name: Install the cuDNN that fits the default toolkit
  gpufleet.nvidia.cudnn_install:

- name: Install cuDNN 9.10 for CUDA 12, with the static libraries
  gpufleet.nvidia.cudnn_install:
    version: "9.10"
    cuda_version: 12
    components: [runtime, headers, static]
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

from ..module_utils._apply.cudnn import ensure_cudnn, remove_cudnn
from ..module_utils._apply.session import (
    COMPAT_OPTION,
    CUDNN_COMPONENTS_OPTION,
    STATE_OPTION,
    VERSION_OPTION,
    Session,
    run_module,
)
from ..module_utils._errors import Refusal
from ..module_utils._plan.typed import AUTO, NONE
from ..module_utils._version import major

OPTIONS = {
    "version": VERSION_OPTION,
    "cuda_version": VERSION_OPTION,
    "state": STATE_OPTION,
    "method": {"type": "str", "choices": ["package"], "default": "package"},
    "components": CUDNN_COMPONENTS_OPTION,
    "driver_version": VERSION_OPTION,
    "compat": COMPAT_OPTION,
}


def converge(session: Session) -> None:
    params = session.params
    wish = session.wish(
        cudnn=params["version"],
        cuda=params["cuda_version"],
        driver=params["driver_version"],
        allow_replace=True,
        compat=params["compat"],
        manage=("cudnn",),
    )
    cuda = wish.only_toolkit
    if wish.cudnn_by_toolkit:
        raise Refusal("This module takes one cuDNN version.", "Give the toolkit in cuda_version, or use the role.")
    if params["state"] == "absent":
        cuda_major = None if cuda in (AUTO, NONE) else major(cuda)
        session.remove(wish.cudnn, lambda installer: remove_cudnn(installer, wish.cudnn, cuda_major))
        return
    for _, cudnn in session.plan(wish).toolkits:
        if cudnn:
            ensure_cudnn(session.installer, cudnn, params["components"])


def main() -> None:
    run_module(OPTIONS, converge)


if __name__ == "__main__":
    main()
