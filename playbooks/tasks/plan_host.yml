---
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
  ansible.builtin.import_tasks: keep_outcome.yml
