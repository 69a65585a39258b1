---
- name: Change cuDNN
  ansible.builtin.include_tasks: change.yml
  loop: "{{ __stack_plan.steps.cudnn }}"
  loop_control:
    loop_var: __cudnn_step
    label: "cuDNN {{ __cudnn_step.version }} {{ __cudnn_step.state }}"
