"""A node as kubectl sees it."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ..._errors import Refusal, tail
from ..._stored import DAMAGE
from . import allocatable
from .pods import DAEMON, JOB, SERVICE, TAINT, Drain, Pod, controller, name
from .scheduler import MARKS, UPGRADE, Tool, no_longer_drained, timed_out, wait_for

_KEY = "gpufleet.nvidia/{}"  # of the annotation with the reason, by the owner of the drain
_MANAGER = "gpufleet-{}"
_SETTLE_SECONDS = 15  # a kubelet looks for changes to report every 10
_OTHER_KINDS = " If a pod never ends by itself, add the kind of its controller to gpufleet_upgrade_evict_kinds."


def is_ours(node: dict[str, Any], owner: str = UPGRADE) -> bool:
    """Our annotation outlasts someone's uncordon, so who set the field counts too, where the server tracks that."""
    metadata = node["metadata"]
    setters = {
        row.get("manager")
        for row in metadata.get("managedFields", ())
        if "f:unschedulable" in row.get("fieldsV1", {}).get("f:spec", {})
    }
    is_annotated = _KEY.format(owner) in metadata.get("annotations", {})
    return bool(node["spec"].get("unschedulable")) and is_annotated and setters <= {_MANAGER.format(owner)}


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
    def __init__(
        self,
        tool: Tool,
        node: str,
        drain: Drain,
        gpu_pods: Sequence[str] = (),
        boot_id: str = "",
        owner: str = UPGRADE,
        changes_mig: bool = False,
    ) -> None:
        self._changes_mig = changes_mig
        self._tool, self._name, self._drain, self._gpu_pods, self._boot_id = tool, node, drain, gpu_pods, boot_id
        self._owner, self._key, self._manager = owner, _KEY.format(owner), _MANAGER.format(owner)

    def _get(self, *arguments: str) -> Any:
        return json.loads(self._tool.ask("get", *arguments, "--output=json"))

    def _node(self) -> Any:
        return self._get("node", self._name, "--show-managed-fields")

    def _pods(self) -> list[Pod]:
        return list(self._get("pods", "--all-namespaces", f"--field-selector=spec.nodeName={self._name}")["items"])

    def _patch(self, annotations: dict[str, str | None], **spec: bool | None) -> None:
        patch = json.dumps({"metadata": {"annotations": annotations}, "spec": spec})
        self._tool.ask("patch", "node", self._name, "--type=merge", f"--field-manager={self._manager}", "-p", patch)

    @_as_kubectl_answers()
    def drained_by_others(self) -> str | None:
        node = self._node()
        return "cordoned" if node["spec"].get("unschedulable") and not is_ours(node, self._owner) else None

    @_as_kubectl_answers()
    def is_in_service(self) -> bool:
        return not self._node()["spec"].get("unschedulable")

    @_as_kubectl_answers()
    def require_steady(self) -> None:
        pods = self._pods()
        self._drain.require_no_loss(pods)
        self._drain.require_controllers(pods, self._orphans(self._drain.having(DAEMON, pods)))
        self._drain.require_gpus_freed(pods, self._gpu_pods)
        self._require_permission(f"patch the node {self._name}", "patch", f"nodes/{self._name}")
        for namespace in sorted({pod["metadata"]["namespace"] for pod in self._drain.having(SERVICE, pods)}):
            question = ("create", "pods", "--subresource=eviction", f"--namespace={namespace}")
            self._require_permission(f"create pods/eviction in the namespace {namespace}", *question)

    def _orphans(self, daemons: list[Pod]) -> list[Pod]:
        """Asks by name, which needs no more permissions than a drain does."""
        orphans = []
        for namespace in sorted({pod["metadata"]["namespace"] for pod in daemons}):
            here = [pod for pod in daemons if pod["metadata"]["namespace"] == namespace]
            options = (f"--namespace={namespace}", "--ignore-not-found", "--output=name")
            owners = {controller(pod)["name"] for pod in here}
            listed = self._tool.ask("get", "daemonsets.apps", *options, "--", *owners)
            found = {line.rpartition("/")[2] for line in listed.split()}
            orphans += [pod for pod in here if controller(pod)["name"] not in found]
        return orphans

    def _require_permission(self, action: str, *question: str) -> None:
        status, answer, __ = self._tool.attempt("auth", "can-i", *question)
        if status and answer.split()[:1] == ["no"]:
            raise Refusal(
                f"kubectl's account may not {action}.",
                "Grant that in its role, or choose another account in gpufleet_upgrade_scheduler_command.",
            )

    @_as_kubectl_answers()
    def take_out(self, reason: str) -> bool:
        node = self._node()
        is_out, note = node["spec"].get("unschedulable"), allocatable.new_note(node, is_ours(node, self._owner))
        if not is_out or (is_ours(node, self._owner) and node["metadata"]["annotations"][self._key] != reason):
            self._patch({self._key: reason, **note}, unschedulable=True)
            return True
        if note:
            self._patch({**note})
        return bool(note)

    def _jobs(self) -> list[str]:
        """Pods that tolerate a cordon still arrive, so each look checks for data again."""
        if not self._node()["spec"].get("unschedulable"):
            raise no_longer_drained(self._name)
        pods = self._pods()
        self._drain.require_no_loss(pods)
        return [f"pod {name(pod)}" for pod in self._drain.having(JOB, pods)]

    def _evict(self, deadline: float) -> None:
        began = time.monotonic()
        seconds = max(round(deadline - began), 10)  # 0 would be for ever
        options = ["--ignore-daemonsets", *["--delete-emptydir-data"] * self._drain.delete_emptydir_data]
        options.append(f"--timeout={seconds}s")
        status, __, errors = self._tool.attempt("drain", self._name, *options, patience=seconds)
        if status and time.monotonic() - began >= seconds:
            raise timed_out(f"pods that could not be evicted:\n{tail(errors, 5)}")
        if status:
            raise Refusal(f"`kubectl drain` failed:\n{tail(errors, 5)}\n", "Correct the error above, then run again.")

    @_as_kubectl_answers()
    def empty(self, deadline: float) -> None:
        wait_for(self._jobs, deadline, lambda jobs: timed_out(jobs, _OTHER_KINDS))
        self._evict(deadline)
        wait_for(self._jobs, deadline, timed_out)  # the evictions may have taken long
        if self._drain.evict_daemonsets:
            self._tool.ask("taint", "node", self._name, f"{TAINT}:NoExecute", "--overwrite")

    def _obstacles(self) -> list[str]:
        node = self._node()
        status = node.get("status", {})
        reported_boot = status.get("nodeInfo", {}).get("bootID")
        if self._boot_id and reported_boot and reported_boot != self._boot_id:
            return ["its status is from an earlier boot"]
        ready = [row["status"] for row in status.get("conditions", ()) if row["type"] == "Ready"]
        return [
            *(f"Ready is {state}" for state in ready if state != "True"),
            *allocatable.missing(node, self._changes_mig),
        ]

    def _lasting_obstacles(self) -> list[str]:
        """A status may be older than the end of the device plugin, so a good one has to outlast the next report."""
        if obstacles := self._obstacles():
            return obstacles
        time.sleep(_SETTLE_SECONDS)
        return self._obstacles()

    def _not_back(self, detail: str) -> Refusal:
        with suppress(Refusal):
            if is_ours(self._node(), self._owner):
                self._patch({self._key: f"{MARKS[self._owner][0]}: failed: {detail}"})
        return Refusal(
            f"Kubernetes does not have the node back as it was: {detail}.",
            f"Look at its kubelet and its device plugin (`kubectl describe node {self._name}`), then run again. If it"
            f" is meant to have fewer GPUs now, first run `kubectl annotate node {self._name} --overwrite"
            f" {allocatable.NOTE}={{}}`.",
        )

    @_as_kubectl_answers()
    def put_back(self, was_in_service: bool, deadline: float) -> bool:
        node = self._node()
        tainted = any(taint["key"] == TAINT for taint in node["spec"].get("taints", ()))
        if tainted:  # first, or the device plugin could not come back
            self._tool.ask("taint", "node", self._name, f"{TAINT}:NoExecute-")
        if gpus := allocatable.noted(node):  # also under someone else's cordon, or such a canary would prove nothing
            wait_for(self._lasting_obstacles, deadline, self._not_back)
        elif is_ours(node, self._owner):
            wait_for(self._obstacles, deadline, self._not_back)
        elif gpus is None:
            return tainted
        uncordon = {"unschedulable": None} if is_ours(self._node(), self._owner) else {}
        self._patch({self._key: None, allocatable.NOTE: None}, **uncordon)
        return True
