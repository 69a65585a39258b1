---
- name: Install or remove cuDNN (about 500 MB and a minute)
  gpufleet.nvidia.cudnn_install:
    planned: "{{ __cudnn_step }}"
  loop: "{{ __stack_plan.steps.cudnn | selectattr('remote_src') | list }}"
  loop_control: &each_step
    loop_var: __cudnn_step
    label: "cuDNN {{ __cudnn_step.version }} {{ __cudnn_step.state }}"

- name: Install cuDNN from a file on the controller
  ansible.builtin.include_tasks: from_controller.yml
  loop: "{{ __stack_plan.steps.cudnn | rejectattr('remote_src') | list }}"
  loop_control: *each_step
