---
- name: Plan and simulate, changing nothing (up to a minute)
  gpufleet.nvidia.nvidia_stack_info:
    manage: "{{ __stack_manage | default(omit) }}"
    driver_version: "{{ nvidia_driver_version }}"
    driver_state: "{{ nvidia_driver_state | default(omit) }}"
    kernel_modules: "{{ nvidia_driver_kernel_modules | default(omit, true) }}"
    source: "{{ nvidia_driver_source | default(omit, true) }}"
    compute_only: "{{ nvidia_driver_compute_only | default(omit) }}"
    prebuilt: "{{ nvidia_driver_prebuilt | default(omit) }}"
    fabric_manager: "{{ nvidia_driver_fabric_manager | default(omit) }}"
    src: "{{ nvidia_driver_src | default(omit, true) }}"
    checksum: "{{ nvidia_driver_checksum | default(omit, true) }}"
    kernel: "{{ nvidia_driver_kernel | default(omit, true) }}"
    signing_key: "{{ nvidia_driver_signing_key | default(omit, true) }}"
    signing_certificate: "{{ nvidia_driver_signing_certificate | default(omit, true) }}"
    module_parameters: "{{ nvidia_driver_module_parameters | default(omit) }}"
    peermem: "{{ nvidia_driver_peermem | default(omit) }}"
    persistence: "{{ nvidia_driver_persistence | default(omit) }}"
    device_nodes: "{{ nvidia_driver_device_nodes | default(omit) }}"
    allow_replace: "{{ nvidia_driver_allow_replace | default(omit) }}"
    take_over: "{{ nvidia_driver_take_over | default(omit) }}"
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
