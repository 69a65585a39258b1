#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_bundle
short_description: Gather all that hosts without a network need
version_added: 0.2.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Runs on a builder, and writes a directory on the controller that the other modules take as O(bundle).
  - The builder has the distribution, release and architecture of the O(nodes) that it builds for, and passes over the
    others. It needs no GPU, and nothing is installed on it. Builders of several systems can share one O(dest).
  - What O(dest) held for the builder's system is replaced. Only the files that it lacks are fetched.
extends_documentation_fragment:
  - gpufleet.nvidia._install
options:
  dest:
    description: The directory on the controller. It is new, empty or a bundle.
    type: str
    default: gpufleet-bundle
  tar:
    description: A file on the controller, ending in C(.tar), to pack O(dest) into.
    type: str
  nodes:
    description:
      - The path of the JSON that the playbook C(gpufleet.nvidia.report) wrote, a list, or a YAML file with a list.
      - An entry has C(os), C(kernel) and C(gpus), and may have C(name), C(architecture), C(nvswitch), C(secure_boot)
        and the keys of O(wishes). Or it has C(name), the C(facts) of a host, and C(wishes).
      - Without it nothing is built, and O(dest) is only summed up and packed.
    type: raw
  wishes:
    description: The roles' variables that decide the stack, such as C(nvidia_driver_version).
    type: dict
  stacks:
    description: Up to 16 mappings like O(wishes). Every node gets each, laid over its own variables.
    type: raw
  present:
    description: Also hold the versions that the nodes have now, so that an upgrade can roll back.
    type: bool
    default: true
  packages:
    description: The names of further packages to hold, with what they depend on.
    type: raw
  work:
    description: Set by the action plugin.
    type: dict
attributes:
  check_mode:
    description: Resolves the bundle and tells the size of the download, and leaves O(dest) as it is.
  diff_mode:
    description: Returns what changed when in diff mode.
    support: none
  idempotent:
    description: A second run asks the repositories again, and changes nothing unless they have changed.
"""

EXAMPLES = r"""
- name: Bundle the present stack and driver 580 for the hosts of a report
  gpufleet.nvidia.nvidia_bundle:
    nodes: gpufleet-report/report.json
    wishes: {nvidia_driver_version: 580}
    tar: site.tar
  become: true

- name: Bundle for hosts that do not exist yet
  gpufleet.nvidia.nvidia_bundle:
    dest: /srv/www/gpu
    nodes:
      - {os: ubuntu 24.04, kernel: 6.8.0-51-generic, gpus: H100, nvswitch: true}
  become: true
"""

RETURN = r"""
dest:
  description: The directory's absolute path.
  returned: success
  type: str
summary:
  description: A line for each system in the bundle.
  returned: success
  type: list
  elements: str
download_bytes:
  description: The size of the packages and archives that were fetched, or in check mode would be.
  returned: with nodes
  type: int
notes:
  description: The warnings of this run.
  returned: with nodes
  type: list
  elements: str
"""

from ..module_utils._bundle.build import build
from ..module_utils._session.entry import run_module

OPTIONS = {
    "dest": {"type": "str", "default": "gpufleet-bundle"},
    "tar": {"type": "str"},
    "nodes": {"type": "raw"},
    "wishes": {"type": "dict"},
    "stacks": {"type": "raw"},
    "present": {"type": "bool", "default": True},
    "packages": {"type": "raw"},
    "work": {"type": "dict"},
}


def main() -> None:
    run_module(OPTIONS, build, read_only=True)


if __name__ == "__main__":
    main()
