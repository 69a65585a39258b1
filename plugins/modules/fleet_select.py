# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation of the action plugin of the same name."""

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_select
short_description: Internal. Choose the hosts that a playbook works on
version_added: 0.4.0
author: The gpufleet.nvidia contributors (!UNKNOWN)
description:
  - Internal to the playbooks of this collection. It can change or go in any release.
  - Runs once for the play, and reads the hosts' variables and the results that they registered.
extends_documentation_fragment:
  - gpufleet.nvidia._controller
options:
  hosts:
    description: Which hosts to find.
    type: str
    required: true
    choices:
      usable: >-
        Checks the selection's variables, and returns the hosts that must not be contacted in C(left_out). Notes the
        hosts for which a C(when) on C(import_playbook) is false, so that later plays omit them.
      matching: Adds to C(left_out) the hosts that do not match C(gpufleet_where), and those that could not be read.
      with_work: Returns the C(hosts) whose plan has steps, and which of them are C(with_add_ons) and C(to_verify).
      for_bundle: Returns the C(nodes) of a bundle, each with its facts and its requested versions.
      builders: Returns the C(hosts) that build a bundle, one for each system.
      same_stack_members: Returns the hosts of each C(gpufleet_same_stack), as those C(inside) the run and C(outside).
      same_stack: Returns the C(options) that give each its group's versions, and the hosts C(to_ask) for releases.
      same_releases: Returns those C(options) with the releases that the hosts share.
"""

EXAMPLES = r"""
- name: Check the host selection
  gpufleet.nvidia.fleet_select:
    hosts: usable
  run_once: true
"""

RETURN = r""" # """
