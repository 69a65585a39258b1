---
- name: Install or remove the container toolkit
  gpufleet.nvidia.nvidia_container_toolkit:
    state: "{{ __stack_plan.steps.container[0].state }}"
    version: "{{ __stack_plan.steps.container[0].version }}"
    runtimes: "{{ __stack_plan.steps.container[0].runtimes }}"
    set_as_default_runtime: "{{ __stack_plan.steps.container[0].set_as_default_runtime }}"
    allow_restart: "{{ __stack_plan.steps.container[0].allow_restart }}"
    index_read_at: "{{ __stack_plan.index_read_at | default(0, true) }}"
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
  register: __nvidia_container_toolkit_result
  when: __stack_plan.steps.container | default([]) | length > 0
