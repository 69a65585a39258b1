---
- name: Set the GPUs
  gpufleet.nvidia.nvidia_gpu_settings:
    planned: "{{ __stack_plan.steps.settings[0] }}"
  register: __nvidia_gpu_settings_result
  when: __stack_plan.steps.settings | length > 0
