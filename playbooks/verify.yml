---
- name: Select the hosts
  ansible.builtin.import_playbook: plays/select.yml
  vars:
    __gpufleet_works_on_windows: true

- name: Verify the GPU fleet
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Check the directory for the results
      gpufleet.nvidia.fleet_summary:
        table: verify
        validate_only: true
      when: gpufleet_verify_report_dir is defined
      run_once: true
      delegate_to: localhost

    - name: Verify the host
      gpufleet.nvidia.cuda_verify:
        from_variables: true
      register: __verify_result
      when: inventory_hostname not in __gpufleet_selection.left_out
      # The closing table reports failures. A failed check need not also print the whole result.
      failed_when: __verify_result.checks is not defined
      ignore_errors: true
      ignore_unreachable: true

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __gpufleet_table: verify
