---
- name: Plan every host
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  vars:
    __stack_verifies: true
  tasks:
    - name: Plan
      ansible.builtin.import_tasks: tasks/plan_host.yml
      check_mode: true  # or a bundle's packages would be copied to the hosts

    - name: Show the plans  # noqa: run-once[task]
      gpufleet.nvidia.print_lines:
        lines: >-
          {{ ansible_play_hosts_all | map('extract', hostvars, '__provision_outcome') | map('default', none)
             | gpufleet.nvidia.plan_summary(ansible_play_hosts_all, hostvars=hostvars) }}
      run_once: true
      delegate_to: localhost

    - name: Set the exit status
      ansible.builtin.import_tasks: tasks/fail_hosts.yml
