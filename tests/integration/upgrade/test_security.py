"""gpufleet_upgrade_security on a fleet of which one node is exposed."""

import pytest

from .rollout import OLD, Rollout, provisioned, state, wholly

pytestmark = pytest.mark.slow

NODES = {name: {"os": "rocky", "gpus": ["a100"]} for name in ("exposed", "fixed")}
FIXED = "580.196.07"  # the mirror's first release after the fix of bulletin 5861


def test_only_the_exposed_node_moves_and_stays_in_its_branch(tmp_path):
    with provisioned("security", tmp_path, NODES, cuda_toolkit_version="none", cudnn_version="none") as fleet:
        exposed, fixed = (fleet.lab.hosts[name] for name in NODES)
        Rollout(fleet, "fixed", nvidia_driver_version=FIXED).ends(fixed="upgraded")
        before = state(fixed)

        def patch(*flags):
            return Rollout(fleet, "exposed,fixed", *flags, gpufleet_upgrade_security=True)

        planned = patch("--check").ends(exposed="would upgrade", fixed="up to date")
        assert planned.rows["exposed"][:2] == [f"{OLD} open", f"{FIXED} open"] and wholly(exposed) == OLD
        patch().ends(exposed="upgraded", fixed="up to date")
        assert (wholly(exposed), state(fixed)) == (FIXED, before)
        patch().ends(exposed="up to date", fixed="up to date")
