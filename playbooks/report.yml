---
- name: Report on the GPU fleet
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  module_defaults:
    gpufleet.nvidia.fleet_report:
      dir: "{{ gpufleet_report_dir | default(omit) }}"
      formats: "{{ gpufleet_report_formats | default(omit) }}"
      fail_on: "{{ gpufleet_report_fail_on | default(omit) }}"
      title: "{{ gpufleet_report_title | default(omit) }}"
      groups: "{{ gpufleet_report_groups | default(omit) }}"
  tasks:
    - name: Check the host selection
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        tasks_from: check
        rolespec_validate: false

    - name: Check the report's options
      gpufleet.nvidia.fleet_report:
        validate_only: true
      run_once: true

    # The only task that runs for each host. The report applies gpufleet_where itself.
    - name: Read the hosts
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        tasks_from: read
        rolespec_validate: false
      when: not gpufleet_report_cached | default(false) | bool

    - name: Make the report
      gpufleet.nvidia.fleet_report:
        readings: "{{ omit if gpufleet_report_cached | default(false) | bool else '__select_reading' }}"
      run_once: true
