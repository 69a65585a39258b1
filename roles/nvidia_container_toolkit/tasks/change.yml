---
- name: Install or remove the container toolkit
  gpufleet.nvidia.nvidia_container_toolkit:
    planned: "{{ __stack_plan.steps.container[0] }}"
  register: __nvidia_container_toolkit_result
  when: __stack_plan.steps.container | length > 0
