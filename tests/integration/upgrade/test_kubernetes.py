"""scheduler_node against a real API server and kubectl. The tests write what a kubelet would report."""

import json
import shutil
import subprocess
import time

import pytest
from ansible.module_utils import basic
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.schedulers import kubernetes, scheduler
from ansible_collections.gpufleet.nvidia.plugins.modules import scheduler_node

from tests.lab.schedulers import Kubernetes

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("upgrade-kubernetes"),
    pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba on PATH"),
]

SCRATCH = {"volumes": [{"name": "data", "emptyDir": {}}]}
CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
EPHEMERAL = {"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": CLAIM}}]}
TOLERANT = {"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}
GPUS = {"nvidia.com/gpu": "8", "nvidia.com/mig-1g.10gb": "7", "nvidia.com/gpu.shared": "1k"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("cluster"), []) as cluster:
        yield cluster


@pytest.fixture
def cluster(server):
    server.create("v1", "Node", "k8s-a", {"labels": {"kubernetes.io/hostname": "a"}})
    yield server
    server.kubectl("delete", "pods,daemonsets,pdb,nodes", "--all", "--wait=false")


@pytest.fixture
def ask(cluster, monkeypatch, capsys):
    """Runs the module, and returns its error, or nothing."""
    monkeypatch.setattr(scheduler_node, "_RETURN_SECONDS", 0)
    monkeypatch.setattr(kubernetes, "_SETTLE_SECONDS", 0, raising=False)
    monkeypatch.setattr(basic, "_ANSIBLE_PROFILE", "legacy", raising=False)

    def ask(state, **options):
        options = {"scheduler": "kubernetes", "name": "k8s-a", "command": cluster.command, "timeout": 0, **options}
        monkeypatch.setattr(
            basic, "_ANSIBLE_ARGS", json.dumps({"ANSIBLE_MODULE_ARGS": {"state": state, **options}}).encode()
        )
        with pytest.raises(SystemExit):
            scheduler_node.main()
        return json.loads(capsys.readouterr().out).get("msg", "")

    return ask


def test_no_pod_loses_its_data_unless_that_is_allowed(cluster, ask):
    cluster.run_pod("web", "a", "ReplicaSet")
    cluster.run_pod("train", "a", "Job", **SCRATCH)
    cluster.run_pod("logs", "a", "DaemonSet", **SCRATCH)
    assert ask("known") == ""
    cluster.run_pod("db", "a", "StatefulSet", **SCRATCH)
    cluster.run_pod("cache", "a", "ReplicaSet", **EPHEMERAL)
    for error in ask("known"), ask("drained", _ansible_check_mode=True), ask("drained"):
        assert "default/cache, default/db" in error and "gpufleet_upgrade_delete_emptydir_data" in error
    assert (len(cluster.pods()), cluster.cordoned()) == (5, set())

    cluster.set_status("pod/train", phase="Succeeded")
    assert ask("drained", delete_emptydir_data=True) == ""
    assert cluster.pods() == {"logs"}


def test_a_pod_with_data_that_arrives_during_the_drain_stays(cluster, ask, monkeypatch):
    def arrive(_):
        if "db" not in cluster.pods():
            cluster.run_pod("db", "a", "StatefulSet", **SCRATCH)
            cluster.set_status("pod/train", phase="Succeeded")

    cluster.run_pod("train", "a", "Job")
    clock = type("Clock", (), {"monotonic": time.monotonic, "sleep": lambda seconds: seconds and arrive(seconds)})
    monkeypatch.setattr(scheduler, "time", clock)
    assert "default/db" in ask("drained", timeout=60)
    assert "db" in cluster.pods()
    assert (ask("in_service"), cluster.cordoned()) == ("", set())


def test_the_taint_takes_no_data_either(cluster, ask):
    cluster.run_pod("network", "a", "DaemonSet", **SCRATCH, **TOLERANT)
    cluster.run_pod("logs", "a", "DaemonSet", **SCRATCH)
    error = ask("drained", evict_daemonsets=True)
    assert "default/logs" in error and "network" not in error
    assert "gpufleet" not in str(cluster.node("a"))


def test_what_kubectl_would_refuse_is_refused_in_the_plan(cluster, ask):
    cluster.run_pod("once", "a", None, restartPolicy="Never")
    assert ask("known") == ""
    cluster.run_pod("shell", "a", None)
    cluster.run_pod("orphan", "a", "DaemonSet")
    cluster.kubectl("delete", "daemonset", "orphan")
    assert "default/orphan, default/shell" in ask("known")


def test_permanent_pods_are_evicted_and_jobs_are_waited_for(cluster, ask):
    cluster.run_pod("longhorn", "a", "InstanceManager", restartPolicy="Never")
    cluster.run_pod("kafka", "a", "StrimziPodSet")
    assert (ask("drained"), cluster.pods()) == ("", set())

    cluster.run_pod("train", "a", "PyTorchJob")
    cluster.run_pod("other", "a", "Gateway", restartPolicy="Never")
    error = ask("drained")
    assert "pod default/other, pod default/train" in error and "gpufleet_upgrade_evict_kinds" in error
    cluster.set_status("pod/train", phase="Succeeded")
    assert (ask("drained", evict_kinds="gateway"), cluster.pods()) == ("", set())


def test_a_pod_that_would_keep_a_gpu_open_is_refused(cluster, ask):
    plugin = cluster.run_pod("plugin", "a", "DaemonSet")
    stubborn = cluster.run_pod("stubborn", "a", "DaemonSet", **TOLERANT)
    train = cluster.run_pod("train", "a", "Job")
    assert "gpufleet_upgrade_evict_daemonsets: true" in ask("known", gpu_pods=[plugin, train])
    assert ask("known", gpu_pods=[plugin, train], evict_daemonsets=True) == ""
    assert "default/stubborn" in ask("known", gpu_pods=[plugin, stubborn], evict_daemonsets=True)


def test_a_missing_permission_is_no_timeout(cluster, ask):
    rules = [
        {"apiGroups": ["", "apps"], "resources": ["nodes", "pods", "daemonsets"], "verbs": ["get", "list", "patch"]}
    ]
    cluster.create("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", rules=rules)
    cluster.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
    cluster.run_pod("web", "a", "ReplicaSet")
    for state in ("known", "drained"):
        error = ask(state, command=[*cluster.command, "--as=reader"])
        assert "pods/eviction" in error and "drain_timeout" not in error


def test_only_a_drain_that_used_its_time_has_timed_out(cluster, ask):
    cluster.run_pod("web", "a", "ReplicaSet")
    cluster.protect("web")
    assert "drain_timeout" in ask("drained")
    # The server evicts no pod that two budgets cover.
    cluster.create("policy/v1", "PodDisruptionBudget", "twin", spec={"selector": {"matchLabels": {"app": "web"}}})
    error = ask("drained", timeout=600)
    assert "more than one PodDisruptionBudget" in error and "drain_timeout" not in error


@pytest.mark.parametrize("cordoned_by_others", [False, True])
def test_a_node_returns_once_its_gpus_are_allocatable(cluster, ask, cordoned_by_others):
    cluster.set_status("node/k8s-a", allocatable=GPUS)
    if cordoned_by_others:
        cluster.kubectl("cordon", "k8s-a")
    assert ask("drained", evict_daemonsets=True) == ""
    cluster.set_status("node/k8s-a", allocatable=dict.fromkeys(GPUS, "0"))
    assert ask("drained", reason="a second run", evict_daemonsets=True) == ""
    assert "nvidia.com/gpu is 0 and was 8" in ask("in_service")
    assert "gpufleet" not in str(cluster.node("a")["spec"]), "The device plugin has to get back."

    cluster.set_status(
        "node/k8s-a", allocatable={**GPUS, "nvidia.com/mig-1g.10gb": None, "nvidia.com/gpu.shared": "999"}
    )
    error = ask("in_service")
    assert "mig-1g.10gb is 0 and was 7" in error and "shared is 999 and was 1000" in error
    assert cluster.cordoned() == {"a"}

    cluster.set_status("node/k8s-a", allocatable=GPUS)
    assert (ask("in_service"), bool(cluster.cordoned())) == ("", cordoned_by_others)
    assert "gpufleet" not in str(cluster.node("a"))


def test_a_status_from_before_the_switch_proves_nothing(cluster, ask, monkeypatch):
    cluster.set_status("node/k8s-a", allocatable=GPUS, nodeInfo={"bootID": "first"})
    assert ask("drained") == ""
    assert "earlier boot" in ask("in_service", boot_id="second")
    assert "earlier boot" in cluster.node("a")["metadata"]["annotations"]["gpufleet.nvidia/upgrade"]

    def report(_):
        cluster.set_status("node/k8s-a", allocatable={"nvidia.com/gpu": "0"})

    monkeypatch.setattr(kubernetes, "time", type("Clock", (), {"monotonic": time.monotonic, "sleep": report}))
    assert "nvidia.com/gpu is 0" in ask("in_service", boot_id="first")
    assert cluster.cordoned() == {"a"}


def test_kubectl_finds_a_pods_service_account(cluster, ask, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    config = json.loads(cluster.kubectl("config", "view", "--raw", "-o", "json"))
    (server,), (user,) = config["clusters"], config["users"]
    (tmp_path / "token").write_text(user["user"]["token"])
    shutil.copy(server["cluster"]["certificate-authority"], tmp_path / "ca.crt")
    account, address = "/var/run/secrets/kubernetes.io/serviceaccount", server["cluster"]["server"]
    script = (
        f"mount -t tmpfs none /var/run && mkdir -p {account} && cp {tmp_path}/token {tmp_path}/ca.crt {account} &&"
        f" exec env -i HOME={tmp_path} KUBERNETES_SERVICE_HOST=127.0.0.1"
        f" KUBERNETES_SERVICE_PORT={address.rpartition(':')[2]}"
        # In place of localhost:8080, kubectl falls back on our own server, which speaks no plain HTTP.
        f' KUBERNETES_MASTER={address.replace("https", "http")} {cluster.command[0]} "$@"'
    )
    command = ["unshare", "--mount", "sh", "-c", script, "kubectl"]
    cluster.run_pod("web", "a", "ReplicaSet")
    assert (ask("drained", command=command), cluster.pods()) == ("", set())
    assert (ask("in_service", command=command), cluster.cordoned()) == ("", set())
