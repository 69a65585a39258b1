---
- name: Plan and simulate (up to a minute)
  gpufleet.nvidia.nvidia_stack_info:
    manage: "{{ __stack_manage | default(omit) }}"
    driver_state: "{{ nvidia_driver_state | default(omit) }}"
    toolkit_state: "{{ cuda_toolkit_state | default(omit) }}"
    cudnn_state: "{{ cudnn_state | default(omit) }}"
    keep_index: true
    verify: "{{ omit if __stack_manage is defined else __plan_verify }}"  # a role alone does not verify
  vars:
    __plan_verify:
      checks: >-
        {{ gpufleet_verify_checks | gpufleet.nvidia.as_list('gpufleet_verify_checks')
           if gpufleet_verify_checks is defined else none }}
      skip: "{{ gpufleet_verify_skip | default([]) | gpufleet.nvidia.as_list('gpufleet_verify_skip') }}"
      python: "{{ gpufleet_verify_python | default('', true) }}"
      search_paths: >-
        {{ gpufleet_facts_search_paths | default([]) | gpufleet.nvidia.as_list('gpufleet_facts_search_paths') }}
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
    group/gpufleet.nvidia.stack: "{{ __stack_request }}"
  register: __stack_plan
