---
- name: Select the hosts
  ansible.builtin.import_playbook: plays/select.yml
  vars:
    __gpufleet_hosts_required: true
    __gpufleet_works_on_windows: true

- name: Find what there is to remove
  hosts: &hosts "{{ gpufleet_hosts | default(none) | gpufleet.nvidia.require_hosts(groups) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Simulate, changing nothing
      gpufleet.nvidia.nvidia_uninstall:
        from_variables: true
      register: __uninstall_plan
      when: inventory_hostname not in __gpufleet_selection.left_out
      check_mode: true
      changed_when: ansible_check_mode and __uninstall_plan.changes | default([]) | length > 0
      become: true
      ignore_errors: true
      ignore_unreachable: true

    - name: Show what is to be removed
      gpufleet.nvidia.fleet_summary:
        table: uninstall_preview
      run_once: true
      delegate_to: localhost

- name: Uninstall
  hosts: *hosts
  gather_facts: false
  serial: "{{ gpufleet_serial | default(0) | string | regex_findall('[0-9.]+ ?%?') or 0 }}"  # -e gives a list as text
  tasks:
    - name: Remove the node's lines from gres.conf on slurm_gres_host
      ansible.builtin.include_role:
        name: gpufleet.nvidia.slurm_gres
        tasks_from: hand_over
        rolespec_validate: false
        apply: {become: true, ignore_errors: true}  # the next task then warns that they stay
      vars:
        __slurm_gres_handed: "{{ __uninstall_plan.handed }}"
      when: __uninstall_plan.handed is defined and __uninstall_plan is not failed

    - name: Remove (a few minutes)
      gpufleet.nvidia.nvidia_uninstall:
        from_variables: true
      register: __uninstall_result
      when: not ansible_check_mode and __uninstall_plan.removed is defined and __uninstall_plan is not failed
      become: true
      ignore_errors: true
      ignore_unreachable: true

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __gpufleet_table: uninstall
