"""A node as kubectl sees it."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._errors import Refusal, tail
from .._stored import DAMAGE
from .scheduler import Tool, no_longer_drained, not_back, timed_out, wait_for

_KEY = "gpufleet.nvidia/upgrade"  # of the annotation with the reason, and of the taint
_MANAGER = "gpufleet-upgrade"
_SERVICES = {"ReplicaSet", "StatefulSet", "ReplicationController", "DaemonSet", "Node"}


def is_ours(node: dict[str, Any]) -> bool:
    """Our annotation outlasts someone's uncordon, so who set the field counts too, where the server tracks that."""
    metadata = node["metadata"]
    setters = {
        row.get("manager")
        for row in metadata.get("managedFields", ())
        if "f:unschedulable" in row.get("fieldsV1", {}).get("f:spec", {})
    }
    return bool(node["spec"].get("unschedulable")) and _KEY in metadata.get("annotations", {}) and setters <= {_MANAGER}


def unfinished_jobs(pods: list[dict[str, Any]]) -> list[str]:
    """The pods whose work an eviction would lose: all but those that simply start again elsewhere."""
    return [
        "pod {namespace}/{name}".format(**pod["metadata"])
        for pod in pods
        if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        and not any(
            owner.get("controller") and owner["kind"] in _SERVICES
            for owner in pod["metadata"].get("ownerReferences", ())
        )
    ]


@contextmanager
def _as_kubectl_answers() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise Refusal(
            f"kubectl's answer is not the JSON that was asked for ({error!r}).",
            "Check gpufleet_upgrade_scheduler_command and gpufleet_upgrade_node_name.",
        ) from error


class KubernetesNode:
    def __init__(self, tool: Tool, name: str, evict_daemonsets: bool) -> None:
        self._tool, self._name, self._evict_daemonsets = tool, name, evict_daemonsets

    def _get(self, *arguments: str) -> Any:
        output = self._tool.ask("get", *arguments, "--output=json", "--request-timeout=60s")
        return json.loads(output)

    def _node(self) -> Any:
        return self._get("node", self._name, "--show-managed-fields")

    def _cordon(self, reason: str | None) -> None:
        patch = {"metadata": {"annotations": {_KEY: reason}}, "spec": {"unschedulable": True if reason else None}}
        self._tool.ask(
            "patch", "node", self._name, "--type=merge", f"--field-manager={_MANAGER}", "-p", json.dumps(patch)
        )

    @_as_kubectl_answers()
    def drained_by_others(self) -> str | None:
        node = self._node()
        return "cordoned" if node["spec"].get("unschedulable") and not is_ours(node) else None

    def require_steady(self) -> None:
        """Kubernetes reboots nothing by itself."""

    @_as_kubectl_answers()
    def take_out(self, reason: str) -> bool:
        node = self._node()
        noted = node["metadata"].get("annotations", {}).get(_KEY)
        if node["spec"].get("unschedulable") and (not is_ours(node) or noted == reason):
            return False
        self._cordon(reason)
        return True

    @_as_kubectl_answers()
    def empty(self, deadline: float) -> None:
        def remaining() -> list[str]:
            if not self._node()["spec"].get("unschedulable"):
                raise no_longer_drained(self._name)
            pods = self._get("pods", "--all-namespaces", f"--field-selector=spec.nodeName={self._name}")
            return unfinished_jobs(pods["items"])

        wait_for(remaining, deadline, timed_out)
        patience = f"--timeout={max(round(deadline - time.monotonic()), 10)}s"  # 0 would be for ever
        status, __, errors = self._tool.attempt(
            "drain", self._name, "--ignore-daemonsets", "--delete-emptydir-data", patience
        )
        if status:
            raise timed_out(f"pods that could not be evicted:\n{tail(errors, 5)}")
        if self._evict_daemonsets:
            self._tool.ask("taint", "node", self._name, f"{_KEY}:NoExecute", "--overwrite")

    def _unready(self) -> list[str]:
        conditions = self._node().get("status", {}).get("conditions", ())
        return [f"Ready is {row['status']}" for row in conditions if row["type"] == "Ready" and row["status"] != "True"]

    @_as_kubectl_answers()
    def put_back(self, was_in_service: bool, deadline: float) -> bool:
        node = self._node()
        tainted = any(taint["key"] == _KEY for taint in node["spec"].get("taints", ()))
        if tainted:
            self._tool.ask("taint", "node", self._name, f"{_KEY}:NoExecute-")
        if is_ours(node):
            wait_for(self._unready, deadline, not_back)
            self._cordon(None)
        return tainted or is_ours(node)
