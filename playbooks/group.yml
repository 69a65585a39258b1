---
- name: Check the selection
  ansible.builtin.import_playbook: plays/check.yml
  vars:
    __gpufleet_works_on_windows: true
  tags: always

- name: Group hosts by their GPUs
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups) }}"
  gather_facts: false
  strategy: linear
  # The plays that follow need the groups whatever --tags says.
  tags: always
  tasks:
    - name: Check gpufleet_groups
      ansible.builtin.assert:
        that: none | gpufleet.nvidia.gpu_groups(gpufleet_groups | default(none)) | length > 0
        quiet: true
      run_once: true
      delegate_to: localhost

    - name: Read the hosts
      ansible.builtin.import_tasks: tasks/read_facts.yml

    - name: Narrow the selection
      ansible.builtin.import_tasks: tasks/apply_where.yml

    - name: Join the groups
      ansible.builtin.group_by:
        key: "{{ item }}"
      loop: >-
        {{ __gpufleet_reading.ansible_facts.nvidia_gpu | default(none)
           | gpufleet.nvidia.gpu_groups(gpufleet_groups | default(none)) }}
      when: inventory_hostname not in __gpufleet_selection.ignored
      changed_when: false

    - name: Show the groups
      gpufleet.nvidia.fleet_summary:
        table: group
      run_once: true
      delegate_to: localhost
