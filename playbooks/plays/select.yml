---
# Registers __gpufleet_selection. Later tasks pass over the hosts in its left_out.
- name: Select the hosts
  hosts: >-
    {{ gpufleet_hosts | default(none if __gpufleet_hosts_required | default(false) else 'all')
       | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}
  gather_facts: false
  strategy: linear
  tags: always
  tasks:
    - name: Check the selection
      ansible.builtin.import_tasks: ../tasks/check_selection.yml

    # Even a skipped task starts a process for each host, and end_play starts none.
    - name: Take all hosts, unless gpufleet_where is set
      ansible.builtin.meta: end_play
      when: not __gpufleet_selection.needs_facts

    - name: Read the hosts that have a gpufleet_where
      ansible.builtin.import_tasks: ../tasks/read_facts.yml
      when: gpufleet_where | default('', true) != ''

    - name: Narrow the selection
      ansible.builtin.import_tasks: ../tasks/apply_where.yml
