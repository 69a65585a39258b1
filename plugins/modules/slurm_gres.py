#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_gres
short_description: Describe a node's GPUs and MIG instances in Slurm's gres.conf
version_added: 0.7.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Writes this node's lines from the hardware, or C(AutoDetect=nvml) where Slurm has that plugin.
  - The lines of other nodes and of other resources stay, and many nodes may write one shared file at once.
  - It never changes C(slurm.conf). It returns the node's C(Gres=), and refuses where C(slurm.conf) has other GPUs.
  - After a change it restarts slurmd, if that is running and has no job.
  - O(host) needs the role of the same name, which has the tasks for that host.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.slurm_gres
"""

EXAMPLES = r"""
- name: Describe the GPUs to Slurm
  gpufleet.nvidia.slurm_gres:
  register: described

- name: Show the value for slurm.conf
  ansible.builtin.debug:
    msg: Gres={{ described.gres }}
"""

RETURN = r"""
gres:
  description: The value of C(Gres=) for the node's line in C(slurm.conf), or null where the GPUs were not read.
  returned: success
  type: str
  sample: gpu:nvidia_h100_80gb_hbm3_3g.40gb:1,gpu:nvidia_h100_80gb_hbm3_1g.10gb:4
node_name:
  description: The node's name in Slurm.
  returned: with RV(gres)
  type: str
path:
  description: The path of C(gres.conf).
  returned: with RV(gres)
  type: str
restart_required:
  description: Has V(slurmd) where jobs have kept it from reading the file.
  returned: success
  type: list
  elements: str
handed:
  description: Internal. With O(host), what the next step needs. Otherwise null.
  returned: success
  type: dict
changes:
  description: What was done, or in check mode would be, in order.
  returned: always
  type: list
  elements: str
notes:
  description: The warnings of this run.
  returned: always
  type: list
  elements: str
skipped_because:
  description: Why this host gets nothing, or null.
  returned: success
  type: str
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._options.tables.slurm_gres import GRES_OPTIONS, GRES_STEPS
from ..module_utils._session.entry import run_module
from ..module_utils._slurm.component import GresComponent


def main() -> None:
    run_module({**GRES_OPTIONS, **GRES_STEPS, **PLANNED}, GresComponent().provision)


if __name__ == "__main__":
    main()
