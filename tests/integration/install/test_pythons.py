"""The modules on a host whose Python is the oldest that we support, or the newest there is."""

import shutil
import sys

import pytest

from tests.integration.upgrade.rollout import OLD, Rollout
from tests.lab.pythons import NEWEST, OLDEST, python

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba on PATH")]


@pytest.mark.parametrize(
    ("system", "release"), [("rocky", OLDEST), ("ubuntu", OLDEST), pytest.param("ubuntu", NEWEST, id="newest")]
)
def test_provision_upgrade_and_uninstall(fleet, system, release):
    if release == NEWEST and not (python(NEWEST) / "bin/python{}.{}".format(*sys.version_info)).exists():
        pytest.skip("needs the newest ansible-core, which `make test-versions` has")
    host = fleet.start("node", os=system, gpus=["a100"], nvswitch=True)
    shutil.copytree(python(release), host.root / "opt/python", symlinks=True)
    fresh, flags = host.snapshot(), ("-eansible_python_interpreter=/opt/python/bin/python3", "-egpufleet_hosts=all")
    toolkits = ["12.8", {"version": "12.4", "prefix": "/public/cuda-12.4", "cudnn": "9.1"}]
    variables = {"nvidia_driver_version": OLD, "cuda_toolkit_version": toolkits, "gpufleet_container_toolkit": True}

    run = fleet.provision(*flags, **variables).succeeded()
    assert run.rows["node"][2] == "12.4, 12.8" and run.checks["node"].endswith(" passed")
    assert fleet.provision(*flags, **variables).succeeded().changed == {"node": 0}
    Rollout(fleet, None, *flags, nvidia_driver_version=590).ends(node="upgraded")
    fleet.provision(*flags, playbook="gpufleet.nvidia.uninstall").succeeded()
    assert host.snapshot()["packages"] == fresh["packages"]
