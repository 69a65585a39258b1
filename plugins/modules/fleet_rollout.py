# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation of the action plugin of the same name."""

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_rollout
short_description: Order the nodes of an upgrade, and hold the run to its failure budget
version_added: 0.2.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - The controller's part of the playbook C(gpufleet.nvidia.upgrade). It contacts no host.
  - Counts failures over the whole run, where Ansible's C(max_fail_percentage) counts them for each batch.
extends_documentation_fragment:
  - gpufleet.nvidia._controller
options:
  step:
    description:
      - V(validate) checks O(serial) and O(max_failures). V(plan) forms the batches and prints them.
      - V(admit) tells whether this node may start, V(record) notes how it ended, and V(sum_up) prints the table.
    type: str
    choices: [validate, plan, admit, record, sum_up]
    required: true
  serial:
    description: The size of the batches after the canaries. A count, a share such as V(10%), or a list of them.
    type: raw
    default: 1
  max_failures:
    description: How many nodes may fail before no further one starts. A count or a share.
    type: raw
    default: 0
  results:
    description:
      - For V(plan), the lists C(hosts), C(plans), C(schedulers) and C(unread), with an entry for each host.
      - For V(record), this node's results C(begun), C(last), C(finished) and C(scheduler), and the list C(failures).
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Check the batch sizes and the budget before any node is read
  gpufleet.nvidia.fleet_rollout:
    step: validate
    serial: [1, 25%]
    max_failures: 2
  run_once: true
"""

RETURN = r"""
hosts:
  description: The nodes that have work to do, in their order.
  returned: for plan
  type: list
  elements: str
sizes:
  description: The size of each batch.
  returned: for plan
  type: list
  elements: int
admitted:
  description: False once the rollout has stopped.
  returned: for admit
  type: bool
errors:
  description: What failed, by node.
  returned: for sum_up
  type: dict
lines:
  description: The table.
  returned: for plan and sum_up
  type: list
  elements: str
"""
