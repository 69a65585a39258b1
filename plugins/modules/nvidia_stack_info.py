#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_stack_info
short_description: Simulate installing a host's driver, toolkits and cuDNN without changing it
version_added: 0.1.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Chooses the stack against the real package index, and simulates every transaction that it needs.
  - Fails if any part cannot be installed. The roles call it first, so that a host gets all of its stack or none.
  - Makes no network request on a host that needs no package.
extends_documentation_fragment:
  - gpufleet.nvidia._install
  - gpufleet.nvidia._install.compat
  - gpufleet.nvidia._driver
  - gpufleet.nvidia._requested_stack
options:
  manage:
    description: The parts to simulate. The versions of the others only bound the choice.
    type: list
    elements: str
    choices: [driver, toolkit, cudnn]
    default: [driver, toolkit, cudnn]
  driver_state:
    description: Whether the driver should be there.
    type: str
    choices: [present, absent]
    default: present
  toolkit_state:
    description: Whether the toolkits should be there.
    type: str
    choices: [present, absent]
    default: present
  cudnn_state:
    description: Whether cuDNN should be there.
    type: str
    choices: [present, absent]
    default: present
  container_toolkit:
    description: The options of M(gpufleet.nvidia.nvidia_container_toolkit), where that is to be simulated too.
    type: dict
    suboptions:
      state: {description: Whether it should be there., type: str, choices: [present, absent], default: present}
      version: {description: Its version., type: raw, default: auto}
      runtimes: {description: The engines to set up., type: raw, default: auto}
      set_as_default_runtime: {description: Whether C(nvidia) becomes their default., type: bool, default: false}
      allow_restart: {description: Whether an engine may be restarted., type: bool, default: false}
  keep_index:
    description:
      - Where there is work to do, leave the refreshed package index on the host, as C(apt-get update) would.
      - Not in check mode.
    type: bool
    default: false
  verify:
    description:
      - Options of M(gpufleet.nvidia.cuda_verify). With them, RV(steps) also says whether the host has to be verified.
      - It has after a change, and where its facts show an error or a check has not passed since it booted.
    type: dict
attributes:
  diff_mode:
    description: Returns what changed when in diff mode.
    support: N/A
    details: It never reports a change. RV(changes) lists what a run would do.
  idempotent:
    description: A second run changes nothing.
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
  description:
    - For C(driver), C(toolkit), C(cudnn) and C(container), the options of each call that has work to do.
    - A C(src) has no credentials here. P(gpufleet.nvidia.step_src#filter) gives all of it.
  returned: success
  type: dict
problems:
  description: Of a host with nothing to change, as M(gpufleet.nvidia.nvidia_gpu_facts) gives them.
  returned: with O(verify)
  type: list
  elements: dict
interpreter:
  description: The Python that ran the module. On EL8 that may be a newer one than Ansible's.
  returned: success
  type: str
index_read_at:
  description: When the index that was kept was refreshed, by the host's clock, or null. For the modules that install.
  returned: success
  type: int
prefixes:
  description: The directories that the request names, as this host resolves them.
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

from ..module_utils._options import container_toolkit as container_options
from ..module_utils._options.requested_stack import COMPONENTS
from ..module_utils._session.entry import STATE_OPTION, run_module
from ..module_utils._stack.dry_run import dry_run
from ..module_utils._stack.entry import STACK_OPTIONS

OPTIONS = {
    **STACK_OPTIONS,
    "manage": {"type": "list", "elements": "str", "choices": list(COMPONENTS), "default": list(COMPONENTS)},
    "driver_state": STATE_OPTION,
    "toolkit_state": STATE_OPTION,
    "cudnn_state": STATE_OPTION,
    "keep_index": {"type": "bool", "default": False},
    "container_toolkit": {"type": "dict", "options": container_options.OPTIONS},
    "verify": {"type": "dict"},
}


def main() -> None:
    run_module(OPTIONS, dry_run, read_only=True)


if __name__ == "__main__":
    main()
