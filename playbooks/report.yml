---
- name: Check the selection
  ansible.builtin.import_playbook: plays/check.yml
  vars:
    __gpufleet_works_on_windows: true

- name: Report on the GPU fleet
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Check the report's options
      gpufleet.nvidia.fleet_report:
        validate_only: true
      register: __report_options
      run_once: true
      delegate_to: localhost

    - name: Report from cached facts
      when: __report_options.cached
      block:
        - name: Make the report from cached facts
          gpufleet.nvidia.fleet_report:
          run_once: true
          delegate_to: localhost

        # Skipping the next task would still start a process for each host.
        - name: Leave the hosts alone
          ansible.builtin.meta: end_play

    - name: Read the hosts
      ansible.builtin.import_tasks: tasks/read_facts.yml

    # It applies gpufleet_where itself, as it must to cached facts.
    - name: Make the report
      gpufleet.nvidia.fleet_report:
      run_once: true
      delegate_to: localhost
