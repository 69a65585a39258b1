---
- name: Plan
  ansible.builtin.import_role:
    name: gpufleet.nvidia._stack
  vars:
    __stack_manage: [gres]

# The playbook provision has a plan of all parts, and runs only this.
- name: Carry out the plan
  ansible.builtin.import_tasks: change.yml

- name: Set gpufleet_result
  ansible.builtin.import_role:
    name: gpufleet.nvidia._stack
    tasks_from: result
