---
- name: Group hosts by their GPUs
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  # The plays that follow need the groups whatever --tags says.
  tags: always
  tasks:
    - name: Check the host selection
      gpufleet.nvidia.check_selection:
      run_once: true
      delegate_to: localhost

    - name: Check gpufleet_groups
      ansible.builtin.assert:
        that: none | gpufleet.nvidia.gpu_groups(gpufleet_groups | default(none)) | length > 0
        quiet: true
      run_once: true
      delegate_to: localhost

    - name: Read the hosts
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        tasks_from: read
        rolespec_validate: false

    - name: Join the groups
      ansible.builtin.group_by:
        key: "{{ item }}"
      vars:
        __group_choice: "{{ __select_reading | gpufleet.nvidia.host_selection(gpufleet_where | default(none)) }}"
        __group_facts: "{{ __select_reading.ansible_facts.nvidia_gpu | default({}) }}"
      loop: >-
        {{ __group_facts | gpufleet.nvidia.gpu_groups(gpufleet_groups | default(none))
           if __group_choice.selected or __group_choice.unread else [] }}
      changed_when: false
      when: __gpufleet_is_linux | default(true)

    - name: Print the groups
      gpufleet.nvidia.print_lines:
        lines: "{{ groups | gpufleet.nvidia.group_table(ansible_play_hosts_all, gpufleet_groups | default(none)) }}"
      run_once: true
      delegate_to: localhost
