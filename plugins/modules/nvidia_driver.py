#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_driver
short_description: Install or remove the NVIDIA driver
version_added: 0.1.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Installs the driver that fits the host's GPUs and holds it at one version, with Fabric Manager where there is an
    NVSwitch, and with a module for both the running and the next kernel.
  - Blocks nouveau, loads the module where that works without a reboot, and starts the services. With
    O(activate=next_boot) it leaves the loading to the next boot.
  - Never reboots, never changes the kernel, and leaves an installed driver in place unless O(allow_replace) or
    O(take_over) is set.
  - Saves the GPUs' settings and MIG layout before a reload or a reboot, and restores them after it.
  - A host with no NVIDIA GPU is left alone unless O(assume_gpus) is set. So is the driver of DGX OS, a vGPU guest,
    a Jetson, WSL2, a container and a node of the GPU Operator.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.driver
attributes:
  diff_mode:
    support: partial
    details: The files of a runfile are not shown.
"""

EXAMPLES = r"""
- name: Install the driver that fits
  gpufleet.nvidia.nvidia_driver:
  register: driver

- name: Say what is left to do
  ansible.builtin.debug:
    var: driver.next_step
  when: driver.reboot_required

- name: Build a driver into an image for H100 nodes
  gpufleet.nvidia.nvidia_driver:
    version: 580
    assume_gpus: H100
    platform: linux
    kernel: 6.8.0-51-generic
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
reboot_required:
  description: Whether only a reboot can finish the job.
  returned: success
  type: bool
reboot_safe:
  description: False where a job has a GPU open, or the next boot's kernel has no module of this driver.
  returned: success
  type: bool
next_step:
  description: What is left to do, or null.
  returned: success
  type: str
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._driver.component import DriverComponent
from ..module_utils._options.tables.driver import CONNECTION, DRIVER_OPTIONS
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._session.entry import run_module


def main() -> None:
    run_module({**DRIVER_OPTIONS, **CONNECTION, **PLANNED}, DriverComponent().provision)


if __name__ == "__main__":
    main()
