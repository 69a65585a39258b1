---
- name: Verify the GPU fleet
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Select the hosts
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        rolespec_validate: false

    - name: Run the checks
      ansible.builtin.import_tasks: tasks/verify_host.yml
      when: __gpufleet_selected | default(true)

    - name: Show the result
      gpufleet.nvidia.print_lines:
        lines: >-
          {{ __verify_results | gpufleet.nvidia.verify_table(ansible_play_hosts_all, __verify_unread, hostvars) }}
      vars:
        __verify_results: >-
          {{ ansible_play_hosts_all | map('extract', hostvars, '__verify_result') | map('default', none) | list }}
        __verify_unread: >-
          {{ ansible_play_hosts_all | map('extract', hostvars, '__gpufleet_unread') | map('default', none) | list }}
      run_once: true
      delegate_to: localhost

    - name: Fail the hosts that have a fault or were not reached
      ansible.builtin.fail:
        msg: "{{ __verify_faults | join(' ') }}"
      vars:
        __verify_faults: "{{ __verify_result | gpufleet.nvidia.verify_faults(__gpufleet_unread | default(none)) }}"
      when: __verify_faults | length > 0
