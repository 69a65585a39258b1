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
  - With O(upgrade_kernel), O(step=prepare) also installs that kernel. The next boot stays on the running one.
  - Keeps a journal in C(/var/lib/gpufleet/upgrade.json), from which a later run finishes or undoes the upgrade.
  - O(allow_replace) is always on. The result has more keys, for the closing table and the scheduler.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.upgrade
attributes:
  check_mode:
    support: partial
    details: Only O(step=prepare). The other steps fail.
  diff_mode:
    support: partial
    details: O(step=prepare) shows nothing.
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
drains:
  description: Whether the node has to be out of service.
  returned: with work to do
  type: bool
gpu_pods:
  description: The UIDs of the Kubernetes pods that have a GPU open, and have to leave.
  returned: before a drain
  type: list
  elements: str
next:
  description: What the caller does now, of V(drain), V(advance), V(reboot), V(return) and V(stay).
  returned: for the later steps
  type: str
interpreter:
  description: The Python that ran the module. On EL8 that may be a newer one than Ansible's.
  returned: success
  type: str
settings:
  description: Internal. The variables that the playbook needs itself, such as C(scheduler) and C(reboot_timeout).
  returned: with O(from_variables)
  type: dict
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._options.tables.add_ons import UPGRADED_ADD_ONS
from ..module_utils._options.tables.stack import STACK
from ..module_utils._options.tables.upgrade import UPGRADE
from ..module_utils._session.entry import run_module
from ..module_utils._upgrade.entry import take_step


def main() -> None:
    run_module({**STACK, **UPGRADED_ADD_ONS, **UPGRADE}, take_step)


if __name__ == "__main__":
    main()
