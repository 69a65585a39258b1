"""What a drain does to each pod of a node, and which pods stand in its way."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..._errors import Refusal
from .scheduler import LAST_PROCESSES

Pod = dict[str, Any]
TAINT = "gpufleet.nvidia/upgrade"
FINISHED, STATIC, DAEMON, SERVICE, JOB = "finished", "static", "daemon", "service", "job"

_MIRROR = "kubernetes.io/config.mirror"
# Longhorn and KubeVirt restart their pods themselves, so those have the restartPolicy of a job.
_SERVICES = (
    *("replicaset", "statefulset", "replicationcontroller"),
    *("instancemanager", "sharemanager", "backingimagemanager", "virtualmachineinstance"),
)
# The endings of kinds whose workers may have the restartPolicy of a service, and yet end with their job.
_JOBS = ("job", "workflow", "raycluster")


def name(pod: Pod) -> str:
    return "{namespace}/{name}".format(**pod["metadata"])


def controller(pod: Pod) -> dict[str, Any]:
    return next((owner for owner in pod["metadata"].get("ownerReferences", ()) if owner.get("controller")), {})


def _never_ends(pod: Pod) -> bool:
    return bool(pod.get("spec", {}).get("restartPolicy") == "Always")


def _has_own_data(pod: Pod) -> bool:
    """In a volume that is deleted with the pod."""
    spec = pod.get("spec", {})
    # NVIDIA's device plugin and feature discovery link their ConfigMap into an emptyDir at each start.
    managers = [row for row in spec.get("initContainers", ()) if row.get("command") == ["config-manager"]]
    remade = {"config"} if managers and controller(pod).get("kind") == "DaemonSet" else set()
    return any(
        "ephemeral" in volume or ("emptyDir" in volume and volume.get("name") not in remade)
        for volume in spec.get("volumes", ())
    )


def _seconds_under_taint(pod: Pod) -> float:
    """Kubernetes goes by the first toleration that matches."""
    for row in pod.get("spec", {}).get("tolerations", ()):
        fits = row.get("effect") in (None, "", "NoExecute") and row.get("key") in (None, "", TAINT)
        if fits and (row.get("operator") == "Exists" or not row.get("value")):
            return float(row.get("tolerationSeconds", math.inf))
    return 0


def _names(pods: Iterable[Pod]) -> str:
    return ", ".join(map(name, pods))


@dataclass(frozen=True)
class Drain:
    """What the user allows a drain to do."""

    evict_daemonsets: bool = False
    delete_emptydir_data: bool = False
    evict_kinds: tuple[str, ...] = ()

    def role(self, pod: Pod) -> str:
        kind = controller(pod).get("kind", "").lower()
        if pod.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            return FINISHED
        if kind == "node" or _MIRROR in pod["metadata"].get("annotations", {}):
            return STATIC
        if kind == "daemonset":
            return DAEMON
        if kind and kind in (*_SERVICES, *map(str.lower, self.evict_kinds)):
            return SERVICE
        return SERVICE if kind and _never_ends(pod) and not kind.endswith(_JOBS) else JOB

    def having(self, role: str, pods: Iterable[Pod]) -> list[Pod]:
        return [pod for pod in pods if self.role(pod) == role]

    def require_no_loss(self, pods: list[Pod]) -> None:
        daemons = self.having(DAEMON, pods) if self.evict_daemonsets else []
        leaving = [*self.having(SERVICE, pods), *(pod for pod in daemons if _seconds_under_taint(pod) < math.inf)]
        # One that someone else is deleting loses nothing through us.
        losing = [pod for pod in leaving if _has_own_data(pod) and "deletionTimestamp" not in pod["metadata"]]
        if losing and not self.delete_emptydir_data:
            raise Refusal(
                f"The drain would delete the emptyDir or ephemeral volumes of these pods: {_names(losing)}.",
                "Move the pods to another node. If their data may be lost, set"
                " gpufleet_upgrade_delete_emptydir_data: true.",
            )

    def require_controllers(self, pods: list[Pod], orphans: list[Pod]) -> None:
        """`orphans` are those whose DaemonSet is gone."""
        bare = [pod for pod in self.having(JOB, pods) if not controller(pod) and _never_ends(pod)]
        if lasting := [pod for pod in (*orphans, *bare) if "deletionTimestamp" not in pod["metadata"]]:
            raise Refusal(
                f"These pods never end, and no controller would start them again elsewhere: {_names(lasting)}.",
                "Save what they hold, and remove each with `kubectl delete pod NAME --namespace NAMESPACE`.",
            )

    def require_gpus_freed(self, pods: list[Pod], holders: Iterable[str]) -> None:
        """`holders` are the UIDs of the pods that have a GPU open. A static pod runs under that of its annotation."""
        uids = set(holders)
        holding = [
            pod
            for pod in pods
            if pod["metadata"].get("annotations", {}).get(_MIRROR, pod["metadata"].get("uid")) in uids
        ]
        if static := self.having(STATIC, holding):
            raise Refusal(
                f"These static pods have a GPU open, and no drain ends them: {_names(static)}.",
                "Move their manifests out of the kubelet's staticPodPath until the upgrade is over.",
            )
        daemons = self.having(DAEMON, holding)
        if tolerant := [pod for pod in daemons if _seconds_under_taint(pod) >= LAST_PROCESSES]:
            raise Refusal(
                f"These pods of DaemonSets have a GPU open and tolerate the taint {TAINT}:NoExecute, so nothing"
                f" ends them: {_names(tolerant)}.",
                "With `kubectl edit daemonset`, limit that toleration to the effect NoSchedule, or to the keys that it"
                " needs. Also set gpufleet_upgrade_evict_daemonsets: true.",
            )
        if daemons and not self.evict_daemonsets:
            raise Refusal(
                f"These pods of DaemonSets have a GPU open, and no drain ends them: {_names(daemons)}.",
                "Set gpufleet_upgrade_evict_daemonsets: true.",
            )
