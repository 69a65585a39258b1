---
- name: Read the GPU facts
  gpufleet.nvidia.nvidia_gpu_facts:
  register: __select_reading
  # The closing table lists the hosts that could not be read.
  ignore_unreachable: true
  ignore_errors: true
  tags: always
