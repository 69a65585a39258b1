---
- name: Select the hosts
  ansible.builtin.import_role:
    name: gpufleet.nvidia._select
    rolespec_validate: false

- name: Check the batch sizes and the budget  # noqa: run-once[task]
  gpufleet.nvidia.fleet_rollout:
    step: validate
    serial: "{{ gpufleet_serial | default(1) }}"
    max_failures: "{{ gpufleet_upgrade_max_failures | default(0) }}"
  run_once: true
  delegate_to: localhost

# Nodes that fail here stay in the run, for the table; the playbook's last task fails them.
- name: Plan, and download both the way there and the way back
  gpufleet.nvidia.nvidia_upgrade:
    step: prepare
  module_defaults:
    gpufleet.nvidia.nvidia_upgrade: "{{ __upgrade_options }}"
  become: true
  register: __upgrade_plan
  ignore_errors: true
  when: __gpufleet_selected | default(true)

- name: Check that the scheduler has the node
  gpufleet.nvidia.scheduler_node:
    state: known
  module_defaults:
    gpufleet.nvidia.scheduler_node: "{{ __upgrade_node }}"
  delegate_to: "{{ __upgrade_scheduler_host }}"
  become: "{{ __upgrade_scheduler == 'slurm' }}"
  register: __upgrade_known
  ignore_errors: true
  when: __upgrade_by_command | bool and __upgrade_plan.work | default(none) is string and __upgrade_plan.drains

- name: Form the batches  # noqa: run-once[task]
  gpufleet.nvidia.fleet_rollout:
    step: plan
    serial: "{{ gpufleet_serial | default(1) }}"
    max_failures: "{{ gpufleet_upgrade_max_failures | default(0) }}"
    results:
      hosts: "{{ ansible_play_hosts_all }}"
      plans: "{{ ansible_play_hosts_all | map('extract', hostvars, '__upgrade_plan') | map('default', {}) | list }}"
      schedulers: >-
        {{ ansible_play_hosts_all | map('extract', hostvars, '__upgrade_known') | map('default', {}) | list }}
      unread: >-
        {{ ansible_play_hosts_all | map('extract', hostvars, '__gpufleet_unread') | map('default', {}, true) | list }}
  register: __upgrade_batches
  run_once: true
  delegate_to: localhost

- name: Hand them to the next play  # noqa: run-once[task]
  ansible.builtin.set_fact:
    __upgrade_order: "{{ {} if ansible_check_mode else __upgrade_batches }}"
  delegate_to: localhost
  delegate_facts: true
  run_once: true
