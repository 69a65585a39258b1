---
- name: Make or remove the virtual environments
  gpufleet.nvidia.gpufleet_environments:
    planned: "{{ __stack_plan.steps.environments[0] }}"
  register: __gpufleet_environments_result
  when: __stack_plan.steps.environments | default([]) | length > 0
