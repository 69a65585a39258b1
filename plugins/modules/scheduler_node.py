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
options:
  scheduler:
    description: Whose node it is.
    type: str
    choices: [slurm, kubernetes]
    required: true
  name:
    description: The node's name in the scheduler.
    type: str
    required: true
  state:
    description:
      - V(known) only checks that the scheduler has the node and can drain it. V(closed) keeps new work off it.
      - V(drained) also waits until it is empty. V(in_service) undoes both, once the node reports in.
    type: str
    choices: [known, closed, drained, in_service]
    required: true
  reason:
    description: Shown after C(gpufleet upgrade), as Slurm's reason or in the annotation C(gpufleet.nvidia/upgrade).
    type: str
    default: ""
  timeout:
    description: Seconds to wait for the node to be empty. It stays closed if they run out.
    type: int
    default: 3600
  command:
    description: In place of C(scontrol) or C(kubectl), with any arguments. A list, or words as a shell splits them.
    type: raw
  evict_daemonsets:
    description: On Kubernetes, also taint a drained node C(NoExecute), so that the device plugin and its like leave.
    type: bool
    default: false
  delete_emptydir_data:
    description: On Kubernetes, also evict pods that lose an C(emptyDir) or C(ephemeral) volume. Else they are refused.
    type: bool
    default: false
  evict_kinds:
    description: On Kubernetes, more kinds of controller whose pods are evicted, and not waited for.
    type: raw
  gpu_pods:
    description: On Kubernetes, the UIDs of the pods that have a GPU open. One that the drain would leave is refused.
    type: list
    elements: str
    default: []
  boot_id:
    description: On Kubernetes, the node's present boot ID. V(in_service) waits for a status from that boot.
    type: str
    default: ""
  was_in_service:
    description: This collection drained the node, so V(in_service) lifts the drain even if Slurm changed its reason.
    type: bool
    default: false
  their_reason:
    description: What RV(drained_by_others) was at the drain. V(in_service) restores it if Slurm has overwritten it.
    type: str
    default: ""
attributes:
  action:
    description: Has an action plugin, which turns an unreachable host into a failure that can be rescued.
    support: full
  check_mode:
    description: Only checks that the scheduler has the node and can drain it.
    support: partial
    details: It does not tell what would change.
  diff_mode:
    description: Returns what changed when in diff mode.
    support: none
  platform:
    description: The systems that it runs on.
    support: N/A
    platforms: posix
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
"""

import re
import shlex
import time
from typing import Any

from ..module_utils._discreet_module import DiscreetModule
from ..module_utils._errors import Refusal
from ..module_utils._options.parsing import read_list
from ..module_utils._upgrade.kubernetes import KubernetesNode
from ..module_utils._upgrade.pods import Drain
from ..module_utils._upgrade.scheduler import MARK, Node, Tool
from ..module_utils._upgrade.slurm import SlurmNode

OPTIONS = {
    "scheduler": {"type": "str", "choices": ["slurm", "kubernetes"], "required": True},
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["known", "closed", "drained", "in_service"], "required": True},
    "reason": {"type": "str", "default": ""},
    "timeout": {"type": "int", "default": 3600},
    "command": {"type": "raw"},
    "evict_daemonsets": {"type": "bool", "default": False},
    "delete_emptydir_data": {"type": "bool", "default": False},
    "evict_kinds": {"type": "raw"},
    "gpu_pods": {"type": "list", "elements": "str", "default": []},
    "boot_id": {"type": "str", "default": ""},
    "was_in_service": {"type": "bool", "default": False},
    "their_reason": {"type": "str", "default": ""},
}
_LONGEST_REASON = 200
_RETURN_SECONDS = 600  # for slurmd or kubelet to report in


def find_node(module: Any) -> Node:
    params = module.params
    name, command, is_slurm = params["name"].strip(), params["command"], params["scheduler"] == "slurm"
    params["command"] = command and "********"
    # Slurm would take a list or a range, and drain all of it.
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,252}", name) or name.upper() == "ALL":
        raise Refusal(f"{name[:40]!r} is not the name of one node.", "Set gpufleet_upgrade_node_name.")
    try:
        words = [str(word) for word in command] if isinstance(command, list) else shlex.split(str(command or ""))
    except ValueError as error:
        raise Refusal(f"gpufleet_upgrade_scheduler_command cannot be read: {error}.", "Give it as a list.") from error
    if is_slurm:
        return SlurmNode(Tool(words or ["scontrol"]), name, params.get("their_reason", ""))
    kinds = read_list("gpufleet_upgrade_evict_kinds", params.get("evict_kinds") or [])
    drain = Drain(
        params["evict_daemonsets"],
        params.get("delete_emptydir_data", False),
        tuple(str(kind).strip() for kind in kinds),
    )
    return KubernetesNode(
        Tool(words or ["kubectl"]), name, drain, params.get("gpu_pods", ()), params.get("boot_id", "")
    )


def main() -> None:
    module = DiscreetModule(OPTIONS, private=["command"], supports_check_mode=True)
    state, changed = "known" if module.check_mode else module.params["state"], False
    # One line, and without the brackets and quotes that scontrol's own output uses.
    detail = " ".join(re.sub(r"[^\w.,:;()/+-]", " ", module.params["reason"]).split())
    try:
        node = find_node(module)
        if module.params["state"] in ("known", "drained"):
            node.require_steady()
        if state == "in_service":
            changed = node.put_back(module.params["was_in_service"], time.monotonic() + _RETURN_SECONDS)
        elif state != "known":
            changed = node.take_out(f"{MARK}: {detail}"[:_LONGEST_REASON].strip(": "))
        if state == "drained":
            node.empty(time.monotonic() + module.params["timeout"])
        module.exit_json(changed=changed, drained_by_others=node.drained_by_others())
    except Refusal as refusal:
        module.fail_json(msg=str(refusal), changed=changed)


if __name__ == "__main__":
    main()
