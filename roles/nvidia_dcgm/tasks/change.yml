---
- name: Install or remove DCGM
  gpufleet.nvidia.nvidia_dcgm:
    planned: "{{ __stack_plan.steps.dcgm[0] }}"
  register: __nvidia_dcgm_result
  when: __stack_plan.steps.dcgm | length > 0
