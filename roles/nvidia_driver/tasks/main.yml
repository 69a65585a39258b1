---
- name: Change the driver
  ansible.builtin.include_tasks: change.yml
  when: __stack_plan.steps.driver | length > 0
