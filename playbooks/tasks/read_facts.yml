---
- name: Read the GPU facts
  gpufleet.nvidia.nvidia_gpu_facts:
    from_variables: true
  register: __gpufleet_reading
  when: inventory_hostname not in __gpufleet_selection.left_out
  # The closing table lists the hosts that could not be read.
  ignore_errors: true
  ignore_unreachable: true
