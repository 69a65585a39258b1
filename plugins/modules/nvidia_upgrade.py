#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_upgrade
short_description: Internal. One step of a node's upgrade, with a way back
version_added: 0.2.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Internal to the playbook C(gpufleet.nvidia.upgrade), which calls the steps in order and drains between them.
  - Moves driver, toolkit and cuDNN packages up or down. Only O(step=prepare) uses the network.
  - Keeps a journal in C(/var/lib/gpufleet/upgrade.json), from which a later run finishes or undoes the upgrade.
  - O(allow_replace) is always on.
extends_documentation_fragment:
  - gpufleet.nvidia._install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.upgrade
attributes:
  check_mode:
    support: partial
    details: Only O(step=prepare). The other steps fail.
  diff_mode:
    description: Returns what changed when in diff mode.
    support: partial
    details: O(step=prepare) shows nothing, and RV(before) and RV(after) stand for the packages.
  idempotent:
    support: partial
    details: That holds for O(step=prepare) on a node that is up to date. The other steps move an upgrade on.
"""

EXAMPLES = r"""
- name: Download what driver 595 needs, and the way back from it
  gpufleet.nvidia.nvidia_upgrade:
    step: prepare
    driver_version: 595
    scheduler: slurm
  register: plan
"""

RETURN = r"""
work:
  description: V(upgrade), V(rollback), V(resume), or null where there is nothing to do.
  returned: for prepare
  type: str
before:
  description: The versions of C(driver), C(toolkits) and C(cudnn) that the node starts from.
  returned: for prepare
  type: dict
after:
  description: The same, as the upgrade would leave them.
  returned: for prepare
  type: dict
kind:
  description: Equal for the nodes that one canary stands for.
  returned: for prepare, with work to do
  type: str
faulty:
  description: Whether a check fails before the upgrade. Such a node is the last choice for a canary.
  returned: for prepare, with work to do
  type: bool
unhealthy:
  description: What is wrong with a node that has nothing to upgrade, or null.
  returned: for prepare, with no work to do
  type: str
drains:
  description: Whether the node has to be out of service.
  returned: with work to do
  type: bool
gpu_pods:
  description: The UIDs of the Kubernetes pods that have a GPU open, and have to leave.
  returned: before a drain
  type: list
  elements: str
boot_id:
  description: That of the node's present boot.
  returned: for the later steps, under Kubernetes
  type: str
next:
  description: What the caller does now, of V(drain), V(advance), V(reboot), V(return) and V(stay).
  returned: for the later steps
  type: str
outcome:
  description: V(upgraded), V(rolled back), V(unchanged), or null while that is open.
  returned: for the later steps
  type: str
error:
  description: Why the node went back, or null.
  returned: for the later steps
  type: str
stuck:
  description: Why the node has to stay out of service.
  returned: where it has to
  type: str
old_fault:
  description: True where the upgrade is not the cause of RV(stuck).
  returned: in that case
  type: bool
interpreter:
  description: The Python that ran the module. On EL8 that may be a newer one than Ansible's.
  returned: success
  type: str
settings:
  description: The variables that the playbook needs itself, such as C(scheduler), C(drain_tasks) and C(reboot_timeout).
  returned: with O(from_variables)
  type: dict
seconds_out:
  description: The time since the drain began.
  returned: for the later steps, with a drain
  type: int
"""

from ..module_utils._options.tables.stack import STACK
from ..module_utils._options.tables.upgrade import UPGRADE
from ..module_utils._session.entry import run_module
from ..module_utils._upgrade.entry import take_step


def main() -> None:
    run_module({**STACK, **UPGRADE}, take_step)


if __name__ == "__main__":
    main()
