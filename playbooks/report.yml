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
      gpufleet.nvidia.check_selection:
      run_once: true
      delegate_to: localhost
      tags: always

    - name: Check the report's options
      gpufleet.nvidia.fleet_report:
        validate_only: true
      run_once: true
      delegate_to: localhost

    - name: Report from cached facts
      when: gpufleet_report_cached | default(false) | gpufleet.nvidia.as_switch('gpufleet_report_cached')
      block:
        - name: Make the report from cached facts
          gpufleet.nvidia.fleet_report:
          run_once: true
          delegate_to: localhost

        # Skipping the next task would still start a worker process for each host.
        - name: Leave the hosts alone
          ansible.builtin.meta: end_play

    # The only task that runs for each host. The report applies gpufleet_where itself.
    - name: Read the hosts
      ansible.builtin.import_role:
        name: gpufleet.nvidia._select
        tasks_from: read
        rolespec_validate: false

    - name: Make the report
      gpufleet.nvidia.fleet_report:
        readings: __select_reading
      run_once: true
      delegate_to: localhost
