"""Real schedulers for a lab's hosts: Debian's Slurm, and conda-forge's kube-apiserver."""

from .kubernetes import Kubernetes
from .slurm import Slurm
from .waiting import wait_until

__all__ = ["Kubernetes", "Slurm", "wait_until"]
