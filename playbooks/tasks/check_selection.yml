---
# Delegated, as the first host may be one whose connection plugin is not installed.
- name: Check the host selection
  gpufleet.nvidia.fleet_select:
    hosts: usable
  register: __gpufleet_selection
  run_once: true
  delegate_to: localhost
