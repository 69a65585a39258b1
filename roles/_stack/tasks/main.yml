---
- name: Plan, unless the playbook has
  ansible.builtin.include_tasks: alone.yml
  when: __stack_shared_plan is not defined
