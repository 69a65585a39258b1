---
- name: Plan and simulate (up to a minute)
  gpufleet.nvidia.nvidia_stack_info:
    from_variables: true
    manage: "{{ __stack_manage | default(omit) }}"
    keep_index: true
  register: __stack_plan
