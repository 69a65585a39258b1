"""The scheduler's daemon that runs on a host, if any."""

from __future__ import annotations

from .machine import Machine

_KUBELETS = ("kubelet", "kubelite", "k3s", "k3s-agent", "k3s-server", "microshift")  # and programs with one inside
# Each with its value of gpufleet_upgrade_scheduler.
SCHEDULER_DAEMONS = {"slurmd": "slurm", "pbs_mom": "tasks", **dict.fromkeys(_KUBELETS, "kubernetes")}


def scheduler_daemon(machine: Machine) -> str | None:
    names = map(machine.read, machine.glob("/proc/[0-9]*/comm"))
    return next((name for name in names if name in SCHEDULER_DAEMONS), None)
