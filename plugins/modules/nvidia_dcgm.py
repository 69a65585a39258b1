#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_dcgm
short_description: Install NVIDIA's Data Center GPU Manager and its exporter
version_added: 0.7.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Installs DCGM 4 for the driver's CUDA major, and starts it. It never changes the driver.
  - The exporter listens on loopback unless O(exporter_address) names another address.
  - A host with no NVIDIA GPU or no driver is left alone.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.dcgm
"""

EXAMPLES = r"""
- name: Run DCGM, and let Prometheus read its metrics on every address
  gpufleet.nvidia.nvidia_dcgm:
    exporter: true
    exporter_address: 0.0.0.0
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
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._dcgm.component import DcgmComponent
from ..module_utils._options.tables.dcgm import DCGM_CALL
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._session.entry import run_module


def main() -> None:
    run_module({**DCGM_CALL, **PLANNED}, DcgmComponent().provision)


if __name__ == "__main__":
    main()
