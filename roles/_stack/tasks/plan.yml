---
- name: Plan and simulate, changing nothing (up to a minute)
  gpufleet.nvidia.nvidia_stack_info:
    manage: "{{ __stack_manage | default(omit) }}"
    driver_version: "{{ nvidia_driver_version }}"
    driver_state: "{{ nvidia_driver_state | default(omit) }}"
    kernel_modules: "{{ nvidia_driver_kernel_modules | default(omit, true) }}"
    source: "{{ nvidia_driver_source | default(omit, true) }}"
    kernel: "{{ nvidia_driver_kernel | default(omit, true) }}"
    allow_replace: "{{ nvidia_driver_allow_replace | default(omit) }}"
    toolkit_version: "{{ cuda_toolkit_version }}"
    toolkit_components: "{{ cuda_toolkit_components | default(omit) }}"
    modulefiles: "{{ cuda_toolkit_modulefiles | default(omit, true) }}"
    toolkit_state: "{{ cuda_toolkit_state | default(omit) }}"
    compat: "{{ cuda_toolkit_compat | default(omit) }}"
    cudnn_version: "{{ cudnn_version }}"
    cudnn_state: "{{ cudnn_state | default(omit) }}"
    cudnn_components: "{{ cudnn_components | default(omit) }}"
    framework: "{{ gpufleet_framework | default(omit) }}"
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
  register: __stack_plan

- name: Say why this host is skipped
  ansible.builtin.debug:
    msg: "Skipped: {{ __stack_plan.skipped_because }} Name a toolkit or set gpufleet_assume_gpus to install here."
  when: __stack_plan.skipped_because | default(none) is string
