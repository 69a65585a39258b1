"""kube-apiserver and etcd on this machine's loopback. With no kubelet and no controllers, tests write the statuses."""

from __future__ import annotations

import json
import secrets
import socket
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..cache import cached
from ..system import run, write
from .waiting import wait_until

PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")


def _programs() -> Path:
    def build(out: Path) -> None:
        run("micromamba", "create", "-y", "-p", out / "env", "--override-channels", "-c", "conda-forge", *PACKAGES)

    return cached("kubernetes", [PACKAGES], build) / "env/bin"


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Kubernetes:
    """Methods take the inventory's names. The cluster knows each node as k8s-NAME."""

    def __init__(self, folder: Path, nodes: Sequence[str]) -> None:
        self._folder, self._nodes, self._bin = folder, nodes, _programs()
        self._processes: list[subprocess.Popen[bytes]] = []
        self.command = [f"{self._bin}/kubectl", f"--kubeconfig={folder}/config", f"--cache-dir={folder}/cache"]
        self.variables = {
            "gpufleet_upgrade_scheduler": "kubernetes",
            "gpufleet_upgrade_scheduler_command": self.command,
            "gpufleet_upgrade_node_name": "k8s-{{ inventory_hostname }}",
        }

    def __enter__(self) -> Kubernetes:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def _spawn(self, program: str, **options: object) -> None:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        with open(self._folder / f"{program}.log", "w") as log:
            self._processes.append(subprocess.Popen([self._bin / program, *flags], stdout=log, stderr=log))

    def _start(self) -> None:
        folder, token, (store, peer, api) = self._folder, secrets.token_hex(), _free_ports(3)
        write(folder / "tokens", f"{token},admin,admin,system:masters\n", 0o600)
        run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
        cluster = {"server": f"https://127.0.0.1:{api}", "certificate-authority": f"{folder}/tls/apiserver.crt"}
        config = {
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        write(folder / "config", json.dumps(config), 0o600)
        etcd = f"http://127.0.0.1:{store}"
        self._spawn(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=f"http://127.0.0.1:{peer}",
        )
        self._spawn(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=api,
            cert_dir=folder / "tls",
            token_auth_file=folder / "tokens",
            authorization_mode="RBAC",
            service_account_issuer="lab",
            service_account_key_file=folder / "accounts.key",
            service_account_signing_key_file=folder / "accounts.key",
            service_cluster_ip_range="10.0.0.0/24",
            endpoint_reconciler_type="none",
            disable_admission_plugins="ServiceAccount",
        )
        wait_until("kube-apiserver", lambda: not run(*self.command, "get", "ns/default", check=False).returncode)
        for node in self._nodes:
            self.create("v1", "Node", f"k8s-{node}", {"labels": {"kubernetes.io/hostname": node}})

    def kubectl(self, *arguments: str, **options: Any) -> str:
        return run(*self.command, *arguments, **options).stdout

    def create(self, api: str, kind: str, name: str, metadata: Any = None, **fields: Any) -> Any:
        item = {"apiVersion": api, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}
        return json.loads(self.kubectl("create", "-f", "-", "-o", "json", input=json.dumps(item)))

    def set_status(self, item: str, **status: Any) -> None:
        self.kubectl("patch", item, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))

    def run_pod(self, name: str, node: str, owner_kind: str | None, **fields: Any) -> str:
        """`fields` are those of the pod's spec. Returns its UID."""
        labels, spec = {"app": name}, {"containers": [{"name": "main", "image": "none"}]}
        metadata: dict[str, Any] = {"labels": labels}
        if owner_kind == "DaemonSet":  # kubectl looks that one up
            template = {"metadata": metadata, "spec": spec}
            self.create("apps/v1", owner_kind, name, spec={"selector": {"matchLabels": labels}, "template": template})
        if owner_kind:
            api = "batch/v1" if owner_kind == "Job" else "apps/v1"
            metadata["ownerReferences"] = [
                {"apiVersion": api, "kind": owner_kind, "name": name, "uid": name, "controller": True}
            ]
        # With a grace period, an evicted pod would wait for a kubelet.
        placed = {**spec, "nodeName": f"k8s-{node}", "terminationGracePeriodSeconds": 0, **fields}
        pod = self.create("v1", "Pod", name, metadata, spec=placed)
        self.set_status(f"pod/{name}", phase="Running", conditions=[{"type": "Ready", "status": "True"}])
        return str(pod["metadata"]["uid"])

    def protect(self, name: str) -> None:
        """A disruption budget for that pod, which allows nothing until `allow_disruption`."""
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": name}}}
        self.create("policy/v1", "PodDisruptionBudget", name, spec=spec)
        self.set_status(f"pdb/{name}", observedGeneration=1, desiredHealthy=1, currentHealthy=1, expectedPods=1)

    def allow_disruption(self, name: str) -> None:
        self.set_status(f"pdb/{name}", currentHealthy=2, expectedPods=2, disruptionsAllowed=1)

    def pods(self) -> set[str]:
        return set(self.kubectl("get", "pods", "-o", "jsonpath={.items[*].metadata.name}").split())

    def node(self, name: str) -> Any:
        return json.loads(self.kubectl("get", "node", f"k8s-{name}", "-o", "json"))

    def cordoned(self) -> set[str]:
        names = self.kubectl("get", "nodes", "--field-selector=spec.unschedulable=true", "-o", "name").split()
        return {name.removeprefix("node/k8s-") for name in names}
