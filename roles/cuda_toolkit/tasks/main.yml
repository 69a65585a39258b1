---
- name: Install or remove CUDA Toolkits (about 4 GB and 5 minutes each)
  gpufleet.nvidia.cuda_toolkit:
    state: "{{ __cuda_toolkit_step.state }}"
    version: "{{ __cuda_toolkit_step.version }}"
    default: "{{ __cuda_toolkit_step.default }}"
    compat: "{{ cuda_toolkit_compat }}"
    driver_version: "{{ __stack_driver_version }}"
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
  loop: "{{ __stack_plan.steps.toolkit }}"
  loop_control:
    loop_var: __cuda_toolkit_step
    label: "CUDA {{ __cuda_toolkit_step.version }} {{ __cuda_toolkit_step.state }}"
