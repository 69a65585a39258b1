---
- name: Plan and simulate, changing nothing (up to a minute)
  gpufleet.nvidia.nvidia_stack_info:
    manage: "{{ __stack_manage | default(omit) }}"
    driver_state: "{{ nvidia_driver_state | default(omit) }}"
    toolkit_state: "{{ cuda_toolkit_state | default(omit) }}"
    cudnn_state: "{{ cudnn_state | default(omit) }}"
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
    group/gpufleet.nvidia.stack: "{{ __stack_wishes }}"
  register: __stack_plan

- name: Say why this host is skipped
  ansible.builtin.debug:
    msg: "Skipped: {{ __stack_plan.skipped_because }} Name a toolkit or set gpufleet_assume_gpus to install here."
  when: __stack_plan.skipped_because | default(none) is string
