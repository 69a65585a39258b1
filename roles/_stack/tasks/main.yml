---
- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Say why this host is skipped
  ansible.builtin.debug:
    msg: "Skipped: {{ __stack_plan.skipped_because }} Name a toolkit or set gpufleet_assume_gpus to install here."
  when: __stack_plan.skipped_because | default(none) is string
