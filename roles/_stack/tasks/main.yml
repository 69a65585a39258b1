---
- name: Plan, unless the playbook has
  ansible.builtin.include_tasks: plan.yml
  when: __stack_shared_plan is not defined
