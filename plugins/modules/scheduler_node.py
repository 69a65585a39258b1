#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: scheduler_node
short_description: Drain a Slurm or Kubernetes node, or return it to service
version_added: 0.2.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Runs C(scontrol) or C(kubectl) on the host of the task, which need not be the node.
  - A node that someone else has drained or cordoned keeps their reason, and is never returned to service.
  - No job is ended. On Kubernetes, jobs are waited for, and the pods that never end by themselves are then evicted as
    their disruption budgets allow.
  - A Kubernetes node returns once the C(nvidia.com) resources that it had before the drain are allocatable again.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes
  - gpufleet.nvidia._options.scheduler_node
attributes:
  action:
    description: Has an action plugin, which turns an unreachable host into a failure that can be rescued.
  check_mode:
    description: Only checks that the scheduler has the node and can drain it.
    support: partial
    details: It does not tell what would change.
"""

EXAMPLES = r"""
- name: Wait up to a day for the node's jobs
  gpufleet.nvidia.scheduler_node:
    scheduler: slurm
    name: gpu07
    state: drained
    timeout: 86400
  delegate_to: head
  become: true
"""

RETURN = r"""
drained_by_others:
  description: The reason with which someone else took the node out of service, or null.
  returned: success
  type: str
in_service:
  description: Whether the scheduler gives the node work.
  returned: for O(state=present) and O(state=known)
  type: bool
"""

import re
import shlex
import time
from typing import Any

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._discreet_module import DiscreetModule
from ..module_utils._errors import Refusal
from ..module_utils._options.inline import as_data
from ..module_utils._options.option import argument_spec
from ..module_utils._options.parsing import read_list
from ..module_utils._options.tables.upgrade import SCHEDULER_NODE
from ..module_utils._upgrade.schedulers.kubernetes import KubernetesNode
from ..module_utils._upgrade.schedulers.pods import Drain
from ..module_utils._upgrade.schedulers.scheduler import MARKS, Node, Tool
from ..module_utils._upgrade.schedulers.slurm import SlurmNode

_LONGEST_REASON = 200
_RETURN_SECONDS = 600  # for slurmd or kubelet to report in
_REGISTER_SECONDS = 20  # for a slurmd that has just started


def find_node(module: Any) -> Node:
    params = module.params
    name, command, is_slurm = params["name"].strip(), params["command"], params["scheduler"] == "slurm"
    params["command"] = command and "********"
    # Slurm would take a list or a range, and drain all of it.
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,252}", name) or name.upper() == "ALL":
        raise Refusal(f"{name[:40]!r} is not the name of one node.", "Set gpufleet_upgrade_node_name.")
    command = as_data("gpufleet_upgrade_scheduler_command", command)
    try:
        words = [str(word) for word in command] if isinstance(command, list) else shlex.split(str(command or ""))
    except ValueError as error:
        raise Refusal(f"gpufleet_upgrade_scheduler_command cannot be read: {error}.", "Give it as a list.") from error
    if is_slurm:
        return SlurmNode(Tool(words or ["scontrol"]), name, params["their_reason"], params["owner"])
    kinds = tuple(str(kind).strip() for kind in read_list("gpufleet_upgrade_evict_kinds", params["evict_kinds"] or []))
    drain = Drain(params["evict_daemonsets"], params["delete_emptydir_data"], kinds)
    return KubernetesNode(
        Tool(words or ["kubectl"]),
        name,
        drain,
        params["gpu_pods"],
        params["boot_id"],
        params["owner"],
        params["changes_mig"],
    )


def main() -> None:
    module = DiscreetModule(argument_spec(SCHEDULER_NODE), private=["command"], supports_check_mode=True)
    state, changed = module.params["state"], False
    only_reads = module.check_mode or state in ("present", "known")
    # One line, and without the brackets and quotes that scontrol's own output uses.
    detail = " ".join(re.sub(r"[^\w.,:;()/+-]", " ", module.params["reason"]).split())
    mark = MARKS[module.params["owner"]][0]
    try:
        node = find_node(module)
        if state in ("known", "drained"):
            node.require_steady()
        if state == "present" and module.params["gres"] and isinstance(node, SlurmNode):
            node.require_gres(module.params["gres"], time.monotonic() + _REGISTER_SECONDS)
        if only_reads:
            module.exit_json(changed=False, drained_by_others=node.drained_by_others(), in_service=node.is_in_service())
        if state == "in_service":
            changed = node.put_back(module.params["was_in_service"], time.monotonic() + _RETURN_SECONDS)
        else:
            changed = node.take_out(f"{mark}: {detail}"[:_LONGEST_REASON].strip(": "))
        if state == "drained":
            node.empty(time.monotonic() + module.params["timeout"])
        module.exit_json(changed=changed, drained_by_others=node.drained_by_others())
    except Refusal as refusal:
        module.fail_json(msg=str(refusal), changed=changed)


if __name__ == "__main__":
    main()
