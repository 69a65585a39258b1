---
- name: Install or remove cuDNN (about 500 MB and a minute)
  gpufleet.nvidia.cudnn_install:
    state: "{{ __cudnn_step.state }}"
    version: "{{ __cudnn_step.version }}"
    cuda_version: "{{ __cudnn_step.cuda_version }}"
    components: "{{ cudnn_components }}"
    compat: "{{ cuda_toolkit_compat | default(omit) }}"
    driver_version: "{{ __stack_driver_version }}"
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
  loop: "{{ __stack_plan.steps.cudnn }}"
  loop_control:
    loop_var: __cudnn_step
    label: "cuDNN {{ __cudnn_step.version }} {{ __cudnn_step.state }}"
