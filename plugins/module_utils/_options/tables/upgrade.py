"""The options of the playbook upgrade and of its two modules."""

from __future__ import annotations

from ..option import FROM_VARIABLES, Option, switch, task_option
from .driver import CONNECTION

# The module nvidia_upgrade, which takes those of a whole stack too.
UPGRADE = {
    **FROM_VARIABLES,
    **CONNECTION,
    "step": task_option(
        "V(prepare) plans, checks, and downloads the new packages and the old. It alone runs in check mode. V(begin)"
        " comes before the drain. V(advance) switches and verifies, and on a new failure goes back. V(cancel) gives up"
        " where no package has moved yet. V(finish) comes after the return to service.",
        type="str",
        choices=("prepare", "begin", "advance", "cancel", "finish"),
        required=True,
    ),
    "scheduler": Option(
        "gpufleet_upgrade_scheduler", "Who drains the node: V(slurm), V(kubernetes), V(tasks) or V(none).", type="str"
    ),
    "drain_timeout": Option(
        "gpufleet_upgrade_drain_timeout", "Seconds to wait for the node's jobs to end.", type="int", default=3600
    ),
    "kill": switch("gpufleet_upgrade_kill", "Then end the processes that have a GPU open."),
    "evict_daemonsets": switch(
        "gpufleet_upgrade_evict_daemonsets",
        "On Kubernetes, also taint a drained node C(NoExecute), so that the device plugin and its like leave.",
    ),
    "was_in_service": task_option("Whether this run drained the node. The first answer is kept.", type="bool"),
    "services": Option("gpufleet_upgrade_services", "Units of the site to stop for the switch, and to start after it."),
    "accept": Option("gpufleet_upgrade_accept", "The risks to take: V(no_way_back), V(unverified), V(lost_settings)."),
    "allow_reboot": task_option("Ask for a reboot where the module does not unload.", type="bool", default=False),
    "always_reboot": switch("gpufleet_upgrade_always_reboot", "Reboot after every change of the driver."),
    "upgrade_kernel": Option(
        "gpufleet_upgrade_kernel", "Move the kernel too: V(latest), V(installed) or a release.", type="str"
    ),
    "security": switch(
        "gpufleet_upgrade_security",
        "Move only the drivers that are open to a security bulletin, each by the smallest step.",
    ),
    "rollback": switch("gpufleet_upgrade_rollback", "Undo the last upgrade."),
    "unlock": switch("gpufleet_upgrade_unlock", "Take the node from another run."),
    "verify": task_option("Options of M(gpufleet.nvidia.cuda_verify).", type="dict", default={}),
    "run": task_option("Who asks. The action plugin sets it.", type="dict"),
}

SCHEDULER_NODE = {
    **FROM_VARIABLES,
    "scheduler": Option(
        "gpufleet_upgrade_scheduler", "Whose node it is.", type="str", choices=("slurm", "kubernetes"), required=True
    ),
    "name": Option("gpufleet_upgrade_node_name", "The node's name in the scheduler.", type="str", required=True),
    "state": task_option(
        "V(present) only checks that the scheduler has the node, and V(known) also that it can drain it."
        " V(closed) keeps new work off it. V(drained) also waits until it is empty. V(in_service) undoes both, once the"
        " node reports in.",
        type="str",
        choices=("present", "known", "closed", "drained", "in_service"),
        required=True,
    ),
    "reason": task_option(
        "Shown after C(gpufleet upgrade), as Slurm's reason or in the annotation C(gpufleet.nvidia/upgrade).",
        type="str",
        default="",
    ),
    "owner": task_option(
        "Whose drain it is. V(repair) stands in the reason and the annotation in place of V(upgrade), and also takes"
        " over a Slurm node whose reason begins with C(gpufleet health), or that our prolog has drained.",
        type="str",
        choices=("upgrade", "repair"),
        default="upgrade",
    ),
    "timeout": UPGRADE["drain_timeout"],
    "command": Option(
        "gpufleet_upgrade_scheduler_command",
        "In place of C(scontrol) or C(kubectl), with any arguments. A list, or words as a shell splits them.",
        secret=True,
    ),
    "evict_daemonsets": UPGRADE["evict_daemonsets"],
    "delete_emptydir_data": switch(
        "gpufleet_upgrade_delete_emptydir_data",
        "On Kubernetes, also evict pods that lose an C(emptyDir) or C(ephemeral) volume. Else they are refused.",
    ),
    "evict_kinds": Option(
        "gpufleet_upgrade_evict_kinds", "On Kubernetes, more kinds of controller whose pods are evicted at once."
    ),
    "gpu_pods": task_option(
        "On Kubernetes, the UIDs of the pods that have a GPU open. One that the drain would leave is refused.",
        type="list",
        default=[],
    ),
    "boot_id": task_option(
        "On Kubernetes, the node's boot ID. V(in_service) waits for a status from it.", type="str", default=""
    ),
    "changes_mig": task_option(
        "On Kubernetes, the node may offer other GPUs than before, so V(in_service) waits for any.",
        type="bool",
        default=False,
    ),
    "was_in_service": task_option(
        "This collection drained the node, so V(in_service) lifts the drain even if Slurm changed its reason.",
        type="bool",
        default=False,
    ),
    "gres": task_option(
        "On Slurm, a value of C(Gres=). V(present) fails unless slurmctld gives the node the same GPUs.", type="str"
    ),
    "their_reason": task_option(
        "What RV(drained_by_others) was at the drain. V(in_service) restores it if Slurm has overwritten it.",
        type="str",
        default="",
    ),
}

# Used on the controller alone.
ROLLOUT = {
    "max_failures": Option("gpufleet_upgrade_max_failures", "How many nodes may fail: a count or a share.", default=0),
    "scheduler_host": Option("gpufleet_upgrade_scheduler_host", "Where C(scontrol) or C(kubectl) runs.", type="str"),
    "drain_tasks": Option("gpufleet_upgrade_drain_tasks", "A task file that drains a node.", type="path"),
    "resume_tasks": Option("gpufleet_upgrade_resume_tasks", "A task file that returns it to service.", type="path"),
}
