---
- name: Plan every host
  hosts: &hosts "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Select the hosts
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        rolespec_validate: false

    # Hosts that fail here stay in the run, for the table; the last task fails them.
    - name: Plan
      ansible.builtin.import_role:
        name: gpufleet.nvidia._stack
        tasks_from: plan
        rolespec_validate: false
      become: true
      ignore_errors: true  # noqa: ignore-errors
      ignore_unreachable: true
      when: __gpufleet_selected | default(true)

    - name: Keep the plan for the table
      ansible.builtin.set_fact:
        __nvidia_driver_result: {}
        __provision_outcome:
          plan: "{{ __stack_plan }}"
          deselected: "{{ not __gpufleet_selected | default(true) and not __gpufleet_unread | default({}) }}"
          unreachable: "{{ __gpufleet_unread.status | default('') == 'unreachable' }}"
          error: "{{ __gpufleet_unread.message | default('') }}"

- name: Provision
  hosts: *hosts
  gather_facts: false
  serial: "{{ gpufleet_serial | default(0) }}"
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
             | gpufleet.nvidia.provision_table(ansible_play_hosts_all, check_mode=ansible_check_mode) }}
      run_once: true

    - name: Fail the hosts that were not provisioned
      ansible.builtin.fail:
        msg: "{{ __provision_outcome.error or __provision_outcome.plan.msg }}"
      when: >-
        __provision_outcome.error | length > 0
        or __provision_outcome.plan is failed or __provision_outcome.plan is unreachable
