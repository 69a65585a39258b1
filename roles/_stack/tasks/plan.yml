---
- name: Plan and simulate, changing nothing (up to a minute)
  gpufleet.nvidia.nvidia_stack_info:
    manage: "{{ __stack_manage | default(omit) }}"
    driver_state: "{{ nvidia_driver_state | default(omit) }}"
    toolkit_state: "{{ cuda_toolkit_state | default(omit) }}"
    cudnn_state: "{{ cudnn_state | default(omit) }}"
    keep_index: true
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
    group/gpufleet.nvidia.stack: "{{ __stack_wishes }}"
  register: __stack_plan
