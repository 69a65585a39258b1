#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_gpu_settings
short_description: Set MIG, the power limit, ECC, the compute mode and locked clocks
version_added: 0.7.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Sets them on all GPUs or on some, and brings them back at each boot and after each reload of the driver.
  - A setting that is left out stays as it is. After a failure, every GPU gets its earlier settings again.
  - It refuses to change a GPU that is in use, and an existing MIG layout on a node with a scheduler. The playbook
    C(gpufleet.nvidia.upgrade) changes those after a drain.
  - It never reboots. A host with no NVIDIA GPU is left alone.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.gpu_settings
"""

EXAMPLES = r"""
- name: Give each job a GPU of its own
  gpufleet.nvidia.nvidia_gpu_settings:
    compute_mode: exclusive_process

- name: Divide each H100, and limit the power and lock the clock of each A100
  gpufleet.nvidia.nvidia_gpu_settings:
    per_gpu:
      - {gpus: H100, mig: {3g.40gb: 1, 1g.10gb: 4}}
      - {gpus: A100, power_limit: 300, clocks: 1410}
"""

RETURN = r"""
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
reboot_required:
  description: Whether a new ECC or MIG mode is not in force yet. RV(notes) names the GPUs.
  returned: success
  type: bool
skipped_because:
  description: Why this host gets nothing, or null.
  returned: success
  type: str
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._options.tables.gpu_settings import GPU_SETTINGS
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._session.entry import run_module
from ..module_utils._settings.component import GpuSettingsComponent


def main() -> None:
    run_module({**GPU_SETTINGS, **PLANNED}, GpuSettingsComponent().provision)


if __name__ == "__main__":
    main()
