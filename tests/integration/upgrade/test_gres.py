"""What the Molecule scenario cluster leaves out: a configless cluster, the site's lines, a rollback, and removal."""

import pytest

from tests.lab.schedulers import Slurm

from .rollout import Rollout, provisioned

pytestmark = pytest.mark.slow
SITE = "NodeName=node Name=gpu Type=h100 File=/dev/nvidia0\nName=nic Count=1 Flags=CountOnly\n"
NO_CUDA = {"cuda_toolkit_version": "none", "cudnn_version": "none"}


def test_a_configless_cluster(tmp_path):
    hosts = {"node": {"os": "slurm", "gpus": ["h100"]}, "head": {"os": "slurm"}}
    with provisioned("gres", tmp_path, hosts, **NO_CUDA) as fleet:
        node, head, slurm = fleet.lab.hosts["node"], fleet.lab.hosts["head"], Slurm(fleet.lab, prefix="")
        head.write("/etc/slurm/gres.conf", SITE)
        slurm.start_with_gres({"node": "gpu:h100:1,nic:1"}, configless=True)
        slurm.join("node")
        asked = {**NO_CUDA, "gpufleet_slurm_gres": True, "slurm_gres_host": "head"}

        def text():
            return head.run("cat /etc/slurm/gres.conf").stdout

        def provision(*flags):
            return fleet.provision("--limit=node", "--tags=slurm_gres", *flags, **asked).succeeded()

        assert "+NodeName=node AutoDetect=off" in provision("--check", "--diff").output and text() == SITE
        assert provision().changed["node"] and node.run("cat /run/slurm/conf/gres.conf").stdout == text() != SITE
        assert not provision().changed["node"]

        def upgrade(**more):
            scheduler = {**slurm.variables, "nvidia_gpu_settings_mig": {"3g.40gb": 2}}
            return Rollout(fleet, "node", **asked, **scheduler, **more)

        assert "needs Gres=" in upgrade().ends(2, node="failed").closing and "needs Gres" in slurm.drained()["node"]
        slurm.set_gres("node", "gpu:3g.40gb:2,nic:1")
        slurm.restart()
        upgrade().ends(node="upgraded")
        assert slurm.drained() == {} and slurm.device_of_a_job("node", "3g.40gb") == "3g.40gb of GPU 0"

        assert "needs Gres=" in upgrade(gpufleet_upgrade_rollback=True).ends(2, node="failed").closing
        slurm.set_gres("node", "gpu:h100:1,nic:1")
        slurm.restart()
        upgrade(gpufleet_upgrade_rollback=True).ends(node="rolled back")
        assert slurm.device_of_a_job("node", "h100") == "GPU 0"

        fleet.provision("-e", "gpufleet_hosts=node", playbook="gpufleet.nvidia.uninstall").succeeded()
        assert text() == SITE
