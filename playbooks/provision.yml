---
- name: Plan every host
  hosts: &hosts "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  vars:
    __stack_verifies: true
  tasks:
    - name: Plan
      ansible.builtin.import_tasks: tasks/plan_host.yml

- name: Provision
  hosts: *hosts
  gather_facts: false
  serial: "{{ gpufleet_serial | default(0) | gpufleet.nvidia.as_list('gpufleet_serial') or 0 }}"
  become: true
  vars:
    __stack_shared_plan: true
  tasks:
    - name: Change the hosts that need it
      ansible.builtin.include_tasks: tasks/provision_host.yml
      when: (__stack_plan.steps | default({})).values() | select | list | length > 0

- name: Sum up
  hosts: *hosts
  gather_facts: false
  strategy: linear
  tasks:
    - name: Show the result  # noqa: run-once[task]
      gpufleet.nvidia.print_lines:
        lines: >-
          {{ ansible_play_hosts_all | map('extract', hostvars, '__provision_outcome') | map('default', none)
             | gpufleet.nvidia.provision_table(ansible_play_hosts_all, check_mode=ansible_check_mode, hostvars=hostvars) }}
      run_once: true
      delegate_to: localhost

    - name: Set the exit status
      ansible.builtin.import_tasks: tasks/fail_hosts.yml
