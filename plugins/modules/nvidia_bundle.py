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
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.bundle
attributes:
  check_mode:
    description: Resolves the bundle and tells the size of the download, and leaves O(dest) as it is.
  diff_mode:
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

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._bundle.build import build
from ..module_utils._options.tables.bundle import BUNDLE
from ..module_utils._session.entry import run_module


def main() -> None:
    run_module(BUNDLE, build, read_only=True)


if __name__ == "__main__":
    main()
