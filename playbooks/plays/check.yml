---
# Registers __gpufleet_selection. Later tasks pass over the hosts in its left_out.
- name: Check the selection
  hosts: >-
    {{ gpufleet_hosts | default(none if __gpufleet_hosts_required | default(false) else 'all')
       | gpufleet.nvidia.require_hosts(groups, keep_excluded=true) }}
  gather_facts: false
  strategy: linear
  tasks:
    - name: Check the selection
      tags: "{{ __gpufleet_tags | default(['untagged']) | difference(ansible_skip_tags) }}"
      block:
        - name: Check the selection
          ansible.builtin.import_tasks: ../tasks/check_selection.yml

        # Even a skipped task starts a process for each host, and end_play starts none.
        - name: Go on, unless import_playbook has a condition
          ansible.builtin.meta: end_play
          when: not __gpufleet_selection.has_condition

        # Tasks that run once are skipped if the condition is false for the first host. So their plays omit such hosts.
        - name: Find the hosts that meet the condition
          ansible.builtin.include_tasks: ../tasks/check_selection.yml
          register: __gpufleet_condition
