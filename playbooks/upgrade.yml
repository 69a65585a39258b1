---
- name: Prepare every node, before any is drained
  hosts: &hosts "{{ gpufleet_hosts | default(none) | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Prepare
      ansible.builtin.import_role:
        name: gpufleet.nvidia._upgrade
        tasks_from: prepare

- name: Upgrade
  hosts: "{{ hostvars['localhost'].__upgrade_order.hosts | default(['!all'], true) }}"
  serial: "{{ hostvars['localhost'].__upgrade_order.sizes | default([1], true) }}"
  gather_facts: false
  # So that no drained node stands idle while another of its batch waits for a job.
  strategy: host_pinned
  tasks:
    - name: Ask whether the rollout goes on
      gpufleet.nvidia.fleet_rollout:
        step: admit
      register: __upgrade_gate

    - name: Upgrade this node
      ansible.builtin.include_role:
        name: gpufleet.nvidia._upgrade
        tasks_from: node
      when: __upgrade_gate.admitted

- name: Sum up
  hosts: *hosts
  gather_facts: false
  strategy: linear
  tasks:
    - name: Show the result  # noqa: run-once[task]
      gpufleet.nvidia.fleet_rollout:
        step: sum_up
      register: __upgrade_summary
      run_once: true
      delegate_to: localhost

    - name: Fail the nodes with an error
      ansible.builtin.fail:
        msg: "{{ __upgrade_summary.errors[inventory_hostname] }}"
      when: inventory_hostname in __upgrade_summary.errors
