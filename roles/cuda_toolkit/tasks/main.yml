---
- name: Plan
  ansible.builtin.import_role:
    name: gpufleet.nvidia._stack
  vars:
    __stack_manage: [toolkit]

# The playbook provision has a plan of all parts, and starts here.
- name: Carry out the plan
  ansible.builtin.import_tasks: change.yml
