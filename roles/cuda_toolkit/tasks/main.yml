---
- name: Plan
  ansible.builtin.import_role:
    name: gpufleet.nvidia._stack
  vars:
    __stack_manage: [toolkit, libraries]

# The playbook provision has a plan of all parts, and runs only this.
- name: Carry out the plan
  ansible.builtin.import_tasks: change.yml

- name: Give each toolkit its libraries
  ansible.builtin.import_tasks: libraries.yml

- name: Set gpufleet_result
  ansible.builtin.import_role:
    name: gpufleet.nvidia._stack
    tasks_from: result
