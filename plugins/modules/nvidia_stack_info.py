#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_stack_info
short_description: Simulate installing a host's driver, toolkits and cuDNN without changing it
version_added: 0.1.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Chooses the stack against the real package index, and simulates every transaction that it needs.
  - Fails if any part cannot be installed. The roles call it first, so that a host gets all of its stack or none.
  - Makes no network request on a host that needs no package.
  - With O(from_variables), and outside check mode, an EL8 host that is to get anything first gets a newer Python.
extends_documentation_fragment:
  - gpufleet.nvidia._attributes.install
  - gpufleet.nvidia._options
  - gpufleet.nvidia._options.plan
attributes:
  platform:
    details: Windows is tested under Wine only. The manual's page on Windows says what differs.
    platforms: [posix, windows]
  diff_mode:
    support: N/A
    details: It never reports a change. RV(changes) lists what a run would do.
  idempotent:
    description: A second run changes nothing.
"""

EXAMPLES = r"""
- name: Find out what CUDA 12.8 would change
  gpufleet.nvidia.nvidia_stack_info:
    toolkit_version: "12.8"
  register: plan

- name: Show it
  ansible.builtin.debug:
    var: plan.changes
"""

RETURN = r"""
changes:
  description: What a run would do, in order.
  returned: always
  type: list
  elements: str
notes:
  description: The warnings of this run.
  returned: always
  type: list
  elements: str
stack:
  description: The choice and its reasons, as P(gpufleet.nvidia.resolve_stack#filter) gives them.
  returned: with state present
  type: dict
steps:
  description:
    - For C(driver), C(toolkit), C(cudnn) and each add-on, the options of each call that has work to do.
    - A C(src) has no credentials here.
  returned: success
  type: dict
settings:
  description: Internal. What the roles need of the variables, the tags and check mode.
  returned: with O(from_variables)
  type: dict
problems:
  description: Of a host with nothing to change, as M(gpufleet.nvidia.nvidia_gpu_facts) gives them.
  returned: with O(verify)
  type: list
  elements: dict
interpreter:
  description: The Python that ran the module. On EL8 that may be a newer one than Ansible's.
  returned: success
  type: str
index_read_at:
  description: When the index that was kept was refreshed, by the host's clock, or null. For the modules that install.
  returned: success
  type: int
prefixes:
  description: The directories that the request names, as this host resolves them.
  returned: success
  type: list
  elements: str
downloads_wheels:
  description: pip would download packages for an environment. RV(download_bytes) does not count those.
  returned: where that is so
  type: bool
download_bytes:
  description: The size of the packages that a run would fetch.
  returned: success
  type: int
reboot_required:
  description: Whether a run would need a reboot. Null where that depends on a loaded module letting go.
  returned: success
  type: bool
skipped_because:
  description: Why this host gets nothing, or null.
  returned: success
  type: str
gpus:
  description: The GPUs on the PCI bus.
  returned: once the options are read
  type: list
  elements: dict
before:
  description: The versions of C(driver), C(toolkits) and C(cudnn) that the host has.
  returned: once the options are read
  type: dict
after:
  description: The same, as a run would leave them.
  returned: success
  type: dict
homes:
  description: Internal. The directories of the toolkits that were C(asked) for, and of C(all) that are installed.
  returned: success
  type: dict
entry:
  description: Internal. The host's entry for a lockfile, or null.
  returned: with O(describe=entry)
  type: dict
installed:
  description: Internal. How many parts of that entry the host has.
  returned: with an entry
  type: int
offers:
  description: Internal. By part, the releases that the host can get from packages.
  returned: with O(describe=offers)
  type: dict
awaits_reboot:
  description: Internal. Whether the host already needs a reboot for its driver.
  returned: success
  type: bool
"""

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._options.tables.stack import PLAN
from ..module_utils._session.entry import run_module
from ..module_utils._stack.dry_run import dry_run


def main() -> None:
    run_module(PLAN, dry_run, read_only=True)


if __name__ == "__main__":
    main()
