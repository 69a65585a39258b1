"""What only the node knows reaches the Kubernetes steps: the pods that have a GPU open, and its present boot."""

import shutil

import pytest

from tests.lab.schedulers import Kubernetes, wait_until
from tests.lab.system import LabError

from .rollout import NEW, Rollout, journal, provisioned

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba on PATH")]
FAILED = 2


def test_the_playbook_passes_on_the_pods_and_the_boot(tmp_path, tmp_path_factory):
    hosts, driver = {"node": {"gpus": ["h100"]}}, {"cuda_toolkit_version": "none", "cudnn_version": "none"}
    with (
        provisioned("pods", tmp_path, hosts, **driver) as fleet,
        Kubernetes(tmp_path_factory.mktemp("cluster"), ["node"]) as cluster,
    ):
        node, settings = fleet.lab.hosts["node"], {**cluster.variables, "nvidia_driver_version": NEW}
        uid = cluster.run_pod("agent", "node", "DaemonSet").replace("-", "_")
        node.run(f"systemd-run --unit=agent --slice=kubepods-pod{uid}.slice sh -c 'exec sleep 999 </dev/nvidia0'")
        assert "default/agent" in Rollout(fleet, "node", "--check", **settings).ends(FAILED, node="refused").closing
        node.run("systemctl stop agent")

        cluster.set_status("node/k8s-node", nodeInfo={"bootID": "earlier"})
        run = Rollout(fleet, "node", **settings).until(lambda: journal(node).get("phase") == "returning")
        with pytest.raises(LabError, match="the uncordon"):
            wait_until("the uncordon", lambda: not cluster.cordoned(), 15, pause=2)
        boot = node.run("cat /proc/sys/kernel/random/boot_id").stdout.strip()
        cluster.set_status("node/k8s-node", nodeInfo={"bootID": boot})
        run.ends(node="upgraded")
        assert not cluster.cordoned()
