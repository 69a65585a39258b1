---
- name: Build a bundle
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Select the hosts
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        rolespec_validate: false

    - name: Read the hosts
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        tasks_from: read
        rolespec_validate: false

    - name: Build
      ansible.builtin.import_role:
        name: gpufleet.nvidia._stack
        tasks_from: bundle
        rolespec_validate: false
