---
DOCUMENTATION:
  name: group_table
  short_description: List the GPU groups and their hosts as a table
  version_added: 0.1.0
  author: The gpufleet.nvidia contributors
  description:
    - Shows the groups that P(gpufleet.nvidia.gpu_groups#filter) names, and leaves out the rest of the inventory.
  positional: hosts, own
  options:
    _input:
      description: Ansible's C(groups) variable.
      type: dict
      required: true
    hosts:
      description: The hosts to count.
      type: list
      elements: str
      required: true
    own:
      description: The user's own groups, which are listed even when empty.
      type: dict

EXAMPLES: |
  - name: Print the groups
    gpufleet.nvidia.print_lines:
      lines: "{{ groups | gpufleet.nvidia.group_table(ansible_play_hosts_all) }}"
    run_once: true

RETURN:
  _value:
    description: The lines of the table.
    type: list
    elements: str
