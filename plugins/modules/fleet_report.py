# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation of the action plugin of the same name."""

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_report
short_description: Internal. Print and write the report on a play's hosts
version_added: 0.1.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Internal to the playbooks of this collection. It can change or go in any release.
  - Runs once for the play, and reads the C(gpufleet_report_*) variables and the facts that the hosts registered.
  - Returns the report's C(totals) and the C(files) that it wrote. In check mode it writes no file.
extends_documentation_fragment:
  - gpufleet.nvidia._controller
options:
  validate_only:
    description: Only check the variables, so that a mistake shows before a large fleet is read.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Publish a report from the facts that Ansible already has
  hosts: all
  vars:
    gpufleet_report_dir: /var/www/html/gpus
    gpufleet_report_cached: true
  tasks:
    - name: Make the report
      gpufleet.nvidia.fleet_report:
      run_once: true
"""

RETURN = r""" # """
