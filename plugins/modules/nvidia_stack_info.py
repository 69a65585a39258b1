#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_stack_info
short_description: Rehearse a host's driver, toolkits and cuDNN without changing it
version_added: 0.1.0
author: The gpufleet.nvidia contributors
description:
  - Chooses the stack against the real package index, and simulates every transaction that it needs.
  - Fails if any part cannot be installed. The roles call it first, so that a host gets all of its stack or none.
  - Makes no network request on a host that needs no package.
extends_documentation_fragment:
  - gpufleet.nvidia._install
  - gpufleet.nvidia._install.compat
  - gpufleet.nvidia._driver
options:
  manage:
    description: The parts to rehearse. The versions of the others only bound the choice.
    type: list
    elements: str
    choices: [driver, toolkit, cudnn]
    default: [driver, toolkit, cudnn]
  driver_version:
    description: As O(gpufleet.nvidia.nvidia_driver#module:version).
    type: raw
    default: auto
  driver_state:
    description: Whether the driver should be there.
    type: str
    choices: [present, absent]
    default: present
  toolkit_version:
    description: As the variable C(cuda_toolkit_version), so a version, a mapping, or a list of them.
    type: raw
    default: auto
  toolkit_components:
    description: As O(gpufleet.nvidia.cuda_toolkit#module:components), for entries that name none.
    type: list
    elements: str
    choices: [full, compiler, runtime, development]
    default: [full]
  modulefiles:
    description: As O(gpufleet.nvidia.cuda_toolkit#module:modulefiles).
    type: path
  toolkit_state:
    description: Whether the toolkits should be there.
    type: str
    choices: [present, absent]
    default: present
  cudnn_version:
    description: A version, or a mapping from toolkit to version.
    type: raw
    default: auto
  cudnn_state:
    description: Whether cuDNN should be there.
    type: str
    choices: [present, absent]
    default: present
  cudnn_components:
    description: As O(gpufleet.nvidia.cudnn_install#module:components).
    type: list
    elements: str
    choices: [runtime, headers, static]
    default: [runtime, headers]
  framework:
    description: Pip requirements for PyTorch, TensorFlow or JAX, one or a list, such as V(torch==2.8).
    type: raw
"""

EXAMPLES = r"""
- name: Find out what CUDA 12.8 would change
  gpufleet.nvidia.nvidia_stack_info:
    toolkit_version: "12.8"
  register: plan

- name: Show it
  ansible.builtin.debug:
    var: plan.changes
"""

RETURN = r"""
changes:
  description: What a run would do, in order.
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
steps:
  description: For C(driver), C(toolkit) and C(cudnn), the options of each module call that has work to do.
  returned: success
  type: dict
prefixes:
  description: The directories that the wish names, as this host resolves them.
  returned: success
  type: list
  elements: str
download_bytes:
  description: The size of the packages that a run would fetch.
  returned: success
  type: int
reboot_required:
  description: Whether a run would need a reboot. Null where that depends on a loaded module letting go.
  returned: success
  type: bool
skipped_because:
  description: Why this host gets nothing, or null.
  returned: success
  type: str
gpus:
  description: The GPUs on the PCI bus.
  returned: once the options are read
  type: list
  elements: dict
before:
  description: The versions of C(driver), C(toolkits) and C(cudnn) that the host has.
  returned: once the options are read
  type: dict
after:
  description: The same, as a run would leave them.
  returned: success
  type: dict
"""

from ..module_utils._apply.driver_entry import DRIVER_OPTIONS
from ..module_utils._apply.entry import (
    COMPAT_OPTION,
    CUDNN_COMPONENTS_OPTION,
    STATE_OPTION,
    TOOLKIT_COMPONENTS_OPTION,
    VERSION_OPTION,
    run_module,
)
from ..module_utils._apply.rehearsal import rehearse
from ..module_utils._apply.session import Session
from ..module_utils._plan.driver_settings import driver_wishes
from ..module_utils._plan.wish import COMPONENTS, FrameworkWish

OPTIONS = {
    "manage": {"type": "list", "elements": "str", "choices": list(COMPONENTS), "default": list(COMPONENTS)},
    "driver_version": VERSION_OPTION,
    "driver_state": STATE_OPTION,
    **DRIVER_OPTIONS,
    "toolkit_version": VERSION_OPTION,
    "toolkit_components": TOOLKIT_COMPONENTS_OPTION,
    "modulefiles": {"type": "path"},
    "toolkit_state": STATE_OPTION,
    "cudnn_version": VERSION_OPTION,
    "cudnn_state": STATE_OPTION,
    "cudnn_components": CUDNN_COMPONENTS_OPTION,
    "compat": COMPAT_OPTION,
    "framework": {"type": "raw"},
}


def describe(session: Session) -> None:
    params = session.params
    manage = tuple(params["manage"])
    wish = session.wish(
        driver=params["driver_version"],
        cuda=params["toolkit_version"],
        cudnn=params["cudnn_version"],
        # The action plugin has matched the requirements, since hosts have no `packaging`.
        frameworks=tuple(
            FrameworkWish(**{**entry, "releases": tuple(entry["releases"])}) for entry in params["framework"] or ()
        ),
        compat=params["compat"],
        manage=manage,
        **driver_wishes(params if "driver" in manage else {**params, "allow_replace": False, "take_over": False}),
    )
    rehearse(session, wish, {name for name in manage if params[f"{name}_state"] == "absent"})


def main() -> None:
    run_module(OPTIONS, describe, read_only=True)


if __name__ == "__main__":
    main()
