---
- name: Show the result
  gpufleet.nvidia.fleet_summary:
    table: "{{ __gpufleet_table }}"
  register: __gpufleet_summary
  run_once: true
  delegate_to: localhost
