---
- name: Install or remove CUDA Toolkits (about 4 GB and 5 minutes each)
  gpufleet.nvidia.cuda_toolkit:
    state: "{{ __cuda_toolkit_step.state }}"
    version: "{{ __cuda_toolkit_step.version }}"
    method: "{{ __cuda_toolkit_step.method }}"
    components: >-
      {{ __cuda_toolkit_step.components
         or cuda_toolkit_components | gpufleet.nvidia.as_list('cuda_toolkit_components') }}
    prefix: "{{ __cuda_toolkit_step.prefix or omit }}"
    src: "{{ __cuda_toolkit_step | gpufleet.nvidia.step_src(cuda_toolkit_version, 'auto') or omit }}"
    checksum: "{{ __cuda_toolkit_step.checksum or omit }}"
    modulefiles: "{{ cuda_toolkit_modulefiles or omit }}"
    default: "{{ __cuda_toolkit_step.default }}"
    compat: "{{ cuda_toolkit_compat }}"
    driver_version: "{{ __stack_driver_version }}"
    index_read_at: "{{ __stack_plan.index_read_at | default(0, true) }}"
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
  loop: "{{ __stack_plan.steps.toolkit }}"
  loop_control:
    loop_var: __cuda_toolkit_step
    label: "CUDA {{ __cuda_toolkit_step.version }} {{ __cuda_toolkit_step.state }}"
