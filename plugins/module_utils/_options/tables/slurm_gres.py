"""The options of slurm_gres."""

from __future__ import annotations

from ..option import FROM_VARIABLES, Option, switch, task_option
from .install import state_option

GRES_OPTIONS = {
    "state": state_option("slurm_gres_state", "That needs no C(gpufleet_slurm_gres)."),
    "path": Option(
        "slurm_gres_path", "The path of C(gres.conf). By default it lies beside slurmd's C(slurm.conf).", type="str"
    ),
    "node_name": Option(
        "slurm_gres_node_name",
        "The node's name in Slurm. By default that of C(slurmd -N), or the one that C(slurm.conf) has for this host.",
        type="str",
    ),
    "host": Option(
        "slurm_gres_host",
        "The inventory host on which the file is written, where the node cannot write it: the controller of a"
        " configless cluster, or a file server.",
        type="str",
    ),
}

GRES_SWITCH = switch("gpufleet_slurm_gres", "Whether the playbooks write it.")

# Of the module, beside those above.
GRES_STEPS = {
    **FROM_VARIABLES,
    "step": task_option(
        "Internal. V(follow) comes before an upgrade returns the node. With O(host), V(write) and V(publish) then run"
        " there, and V(restart) on the node.",
        type="str",
        choices=("follow", "write", "publish", "restart"),
    ),
    "handed": task_option("Internal. RV(handed) of the step before.", type="dict"),
    "starts_slurmd": switch(None, "Internal. For V(follow): the upgrade has stopped slurmd."),
    "predicted": task_option(
        "Internal. For check mode: what earlier steps would make of the driver and of MIG.", type="dict"
    ),
}
