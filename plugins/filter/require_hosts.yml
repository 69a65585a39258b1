---
DOCUMENTATION:
  name: require_hosts
  short_description: Internal. Fail where a play's host pattern matches no host
  version_added: 0.1.0
  author: The gpufleet.nvidia contributors
  description:
    - Internal to the playbooks of this collection. It can change or go in any release.
    - Ansible skips a play that matches no host and exits with 0. In a play's C(hosts), this filter makes that an error.
    - It checks nothing under C(--syntax-check), C(--list-tasks) and C(--list-tags), which need no inventory.
  positional: groups, within_limit
  options:
    _input:
      description: A host pattern, or a list of them.
      type: raw
      required: true
    groups:
      description: Ansible's C(groups) variable.
      type: dict
      required: true
    within_limit:
      description: Ansible's C(ansible_play_batch) variable. Before a play starts, it holds the hosts within C(--limit).
      type: list
      elements: str
      required: true

EXAMPLES: |
  - name: Work on the chosen hosts
    hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
    roles:
      - gpufleet.nvidia.nvidia_driver

RETURN:
  _value:
    description: The pattern.
    type: raw
