#!/usr/bin/python
# Copyright: The gpufleet.nvidia contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cuda_verify
short_description: Prove that GPUs, CUDA toolkits, cuDNN and frameworks work
version_added: 0.1.0
description:
  - Runs a kernel and times copies on each GPU, builds and runs a program with each toolkit, has each cuDNN compute a
    convolution, and tries the frameworks of a Python environment. Each check runs in a child process with a deadline.
  - With O(level=full), it also tests the memory, the arithmetic, the speed and the links of the idle GPUs under load.
  - Fails when a check fails, when the facts show an error, and on a GPU host where nothing could be checked.
    What would disturb a job is skipped with the reason.
  - Needs neither root nor a toolkit. As root it records the result on the host, where a failure stays a problem of
    the facts until its check passes.
author: The gpufleet.nvidia contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.nvidia._attributes
  - gpufleet.nvidia._options.verify
attributes:
  platform:
    details: Windows is tested under Wine only. The manual's page on Windows says what differs.
    platforms: [posix, windows]
  check_mode:
    details: The checks run as they do without it, and their result is not recorded.
  diff_mode:
    support: N/A
    details: It never reports a change.
notes:
  - This module has not run on a real GPU.
  - Like any CUDA program, it makes libcuda load the module C(nvidia-uvm) where that is not loaded yet.
seealso:
  - module: gpufleet.nvidia.nvidia_gpu_facts
"""

EXAMPLES = r"""
- name: Check everything that is installed
  gpufleet.nvidia.cuda_verify:

- name: Check a drained node before it goes back to the scheduler
  gpufleet.nvidia.cuda_verify:
    level: full
    use_busy_gpus: true

- name: Check that PyTorch computes on the GPUs
  gpufleet.nvidia.cuda_verify:
    checks: [framework_gpu]
    python: /opt/venvs/train/bin/python
    frameworks: [torch]
  register: result
  failed_when: not result.passed
"""

RETURN = r"""
checks:
  description: Every check.
  returned: always
  type: list
  elements: dict
  contains:
    kind:
      description: One of O(checks).
      type: str
    subject:
      description: What was checked.
      type: str
      sample: GPU 0000:18:00.0
    status:
      description: V(passed), V(failed) or V(skipped).
      type: str
    reason:
      description: What was seen, or why the check did not run.
      type: str
    fix:
      description: What to do about a failure, and otherwise null.
      type: str
    figures:
      description: What was measured, such as C(to_gpu_gb_s) and C(from_gpu_gb_s), or the C(cuda_error) of a failure.
      type: dict
passed:
  description: Whether nothing failed and at least one check passed.
  returned: always
  type: bool
summary:
  description: The count of each status.
  returned: always
  type: str
  sample: 5 passed, 1 skipped
failures:
  description: One line for each failure, with its cause and fix. Subjects that fail alike share a line.
  returned: always
  type: list
  elements: str
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._errors import Refusal
from ..module_utils._options.option import FROM_VARIABLES, argument_spec
from ..module_utils._options.tables.verify import VERIFY
from ..module_utils._verify.model import sum_up
from ..module_utils._verify.options import read_options
from ..module_utils._verify.run import verify_host


def main() -> None:
    module = AnsibleModule(argument_spec({**VERIFY, **FROM_VARIABLES}), supports_check_mode=True)
    try:
        options = read_options({name: module.params[name] for name in VERIFY})
        result = sum_up(verify_host(options, record=os.geteuid() == 0 and not module.check_mode))
    except (Refusal, OSError) as error:
        message = str(error)
        if isinstance(error, OSError):
            message = f"The checks could not be set up: {error}. Fix: Make room in the temporary directory."
        module.fail_json(msg=message, checks=[], passed=False, summary="not run", failures=[message])
    if result["failures"]:
        module.fail_json(msg="\n".join(result["failures"]), changed=False, **result)
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
