---
- name: Read the GPU facts
  gpufleet.nvidia.nvidia_gpu_facts:
    timeout: "{{ gpufleet_facts_timeout | default(omit, true) }}"
    search_paths: >-
      {{ gpufleet_facts_search_paths | default([]) | gpufleet.nvidia.as_list('gpufleet_facts_search_paths') }}
  when: __gpufleet_is_linux
  register: __select_reading
  # The closing table lists the hosts that could not be read.
  ignore_unreachable: true
  ignore_errors: true
  tags: always
