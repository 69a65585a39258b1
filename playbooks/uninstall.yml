---
- name: Find what there is to remove
  hosts: &hosts "{{ gpufleet_hosts | default(none) | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  module_defaults: &options
    gpufleet.nvidia.nvidia_uninstall:
      others: "{{ gpufleet_uninstall_others | default(false) }}"
      allow_restart: >-
        {{ nvidia_container_toolkit_allow_restart | default(false)
           if nvidia_container_toolkit_restart_docker | default(true) | bool else false }}
      lock_timeout: "{{ gpufleet_lock_timeout | default(600) }}"
      cache_dir: "{{ gpufleet_cache_dir | default('', true) }}"
      conda_executable: "{{ gpufleet_conda_executable | default('', true) }}"
  tasks:
    - name: Select the hosts
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        rolespec_validate: false

    - name: Simulate, changing nothing
      gpufleet.nvidia.nvidia_uninstall:
      register: __stack_plan
      check_mode: true
      changed_when: ansible_check_mode and __stack_plan.changes | default([]) | length > 0
      become: true
      ignore_errors: true
      ignore_unreachable: true
      when: __gpufleet_selected | default(true)

    - name: Keep the outcome for the table
      ansible.builtin.import_tasks: tasks/keep_outcome.yml

    - name: Show what is to be removed  # noqa: run-once[task]
      gpufleet.nvidia.print_lines:
        lines: >-
          {{ ansible_play_hosts_all | map('extract', hostvars, '__provision_outcome') | map('default', none)
             | gpufleet.nvidia.uninstall_table(ansible_play_hosts_all, check_mode=true, hostvars=hostvars) }}
      run_once: true
      delegate_to: localhost

- name: Uninstall
  hosts: *hosts
  gather_facts: false
  serial: "{{ gpufleet_serial | default(0) | gpufleet.nvidia.as_list('gpufleet_serial') or 0 }}"
  module_defaults: *options
  tasks:
    - name: Change the hosts that passed
      when:
        - not ansible_check_mode
        - __provision_outcome.plan.removed is defined and __provision_outcome.plan is not failed
      block:
        - name: Remove (a few minutes)
          gpufleet.nvidia.nvidia_uninstall:
          register: __uninstall_result
          become: true
          ignore_errors: true
          ignore_unreachable: true

        - name: Keep the outcome for the table
          ansible.builtin.set_fact:
            __provision_outcome: "{{ __provision_outcome | combine({'plan': __uninstall_result}) }}"

- name: Sum up
  hosts: *hosts
  gather_facts: false
  strategy: linear
  tasks:
    - name: Show the result  # noqa: run-once[task]
      gpufleet.nvidia.print_lines:
        lines: >-
          {{ ansible_play_hosts_all | map('extract', hostvars, '__provision_outcome') | map('default', none)
             | gpufleet.nvidia.uninstall_table(ansible_play_hosts_all, hostvars=hostvars) }}
      run_once: true
      delegate_to: localhost
      when: not ansible_check_mode

    - name: Set the exit status
      ansible.builtin.import_tasks: tasks/fail_hosts.yml
