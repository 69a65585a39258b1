#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_container_toolkit
short_description: Give containers the GPUs, with NVIDIA's Container Toolkit
version_added: 0.2.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Installs the toolkit from NVIDIA's container repository, and never changes the driver or installs an engine.
  - Adds the runtime C(nvidia) to the configuration of Docker and containerd, and keeps all else that is there.
  - Keeps a CDI specification for Podman in step with the driver.
  - A host with no NVIDIA GPU is left alone unless O(version) or O(assume_gpus) is set.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.container_toolkit
"""

EXAMPLES = r"""
- name: Give the installed engines the GPUs
  gpufleet.nvidia.nvidia_container_toolkit:

- name: Prepare a Kubernetes node
  gpufleet.nvidia.nvidia_container_toolkit:
    version: "1.20"
    runtimes: [containerd]
    set_as_default_runtime: true
    allow_restart: true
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
restart_required:
  description: The engines that have not restarted since this run or an earlier one changed their settings.
  returned: success
  type: list
  elements: str
skipped_because:
  description: Why this host gets nothing, or null.
  returned: success
  type: str
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._containers.component import ContainerToolkitComponent
from ..module_utils._options.tables.container_toolkit import CONTAINER_OPTIONS
from ..module_utils._options.tables.install import PLANNED
from ..module_utils._session.entry import run_module


def main() -> None:
    run_module({**CONTAINER_OPTIONS, **PLANNED}, ContainerToolkitComponent().provision)


if __name__ == "__main__":
    main()
