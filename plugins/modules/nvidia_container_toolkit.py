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
  - gpufleet.nvidia._install
  - gpufleet.nvidia._install.changes
  - gpufleet.nvidia._install.index
options:
  state:
    description: V(absent) removes what this collection installed and added, and nothing else.
    type: str
    choices: [present, absent]
    default: present
  version:
    description:
      - V(auto) keeps what is installed, or takes the newest, and lets the host's own updates move it.
      - A quoted series such as V(1.20), or a release such as V(1.20.1), is installed and held.
    type: raw
    default: auto
  runtimes:
    description:
      - A list of V(docker), V(containerd) and V(podman); V(auto) for those that are installed; or V(none).
      - V(!docker) leaves that one out.
    type: raw
    default: auto
  set_as_default_runtime:
    description: Make C(nvidia) the default runtime of Docker and containerd. V(false) undoes only an earlier V(true).
    type: bool
    default: false
  allow_restart:
    description: Restart an engine whose settings have changed. Without live-restore, Docker stops its containers.
    type: bool
    default: false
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

from ..module_utils._containers.component import ContainerToolkitComponent
from ..module_utils._options import container_toolkit as container_options
from ..module_utils._session.entry import INDEX_OPTIONS, run_module

OPTIONS = {**container_options.OPTIONS, **INDEX_OPTIONS}


def main() -> None:
    run_module(OPTIONS, ContainerToolkitComponent().provision)


if __name__ == "__main__":
    main()
