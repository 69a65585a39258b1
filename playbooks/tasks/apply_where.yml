---
- name: Select the hosts that match gpufleet_where
  gpufleet.nvidia.fleet_select:
    hosts: matching
  register: __gpufleet_selection
  run_once: true
  delegate_to: localhost
