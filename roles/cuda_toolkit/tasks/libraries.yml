---
- name: Install or remove NCCL and its like
  gpufleet.nvidia.cuda_libraries:
    planned: "{{ __stack_plan.steps.libraries[0] }}"
  register: __cuda_libraries_result  # noqa: var-naming[no-role-prefix]
  when: __stack_plan.steps.libraries | default([]) | length > 0
