#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_uninstall
short_description: Remove all that this collection put on a host
version_added: 0.2.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Removes the container toolkit, cuDNN, the toolkits and the driver, then holds, repositories, records and cache.
  - Simulates all of it first, so that a refusal comes before any change. It refuses while the GPUs are in use.
  - Makes no network request, and never reboots.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.uninstall
attributes:
  platform:
    details: Windows is tested under Wine only. The manual's page on Windows says what differs.
    platforms: [posix, windows]
"""

EXAMPLES = r"""
- name: Find out which older packages would go too
  gpufleet.nvidia.nvidia_uninstall:
    others: true
  check_mode: true
  register: removal

- name: Remove only what this collection installed
  gpufleet.nvidia.nvidia_uninstall:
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
removed:
  description: The removed packages that this collection had installed, each with its version.
  returned: success
  type: list
  elements: str
others:
  description: Likewise, those that someone else had installed.
  returned: success
  type: list
  elements: str
reboot_required:
  description: Whether the module of a removed driver is still loaded.
  returned: success
  type: bool
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._options.tables.uninstall import UNINSTALL
from ..module_utils._session.entry import run_module
from ..module_utils._uninstall.uninstall import uninstall


def main() -> None:
    run_module(UNINSTALL, uninstall, dry_first=True)


if __name__ == "__main__":
    main()
