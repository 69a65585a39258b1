---
- name: Select the hosts
  ansible.builtin.import_playbook: plays/select.yml
  vars:
    __gpufleet_hosts_required: true

- name: Prepare every node, before any is drained
  hosts: "{{ gpufleet_hosts | default(none) | gpufleet.nvidia.require_hosts(groups) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Check the batch sizes and the budget
      gpufleet.nvidia.fleet_rollout:
        step: validate
      run_once: true
      delegate_to: localhost

    - name: Plan, and download both the way there and the way back
      gpufleet.nvidia.nvidia_upgrade:
        from_variables: true
        step: prepare
      register: __upgrade_plan
      when: inventory_hostname not in __gpufleet_selection.left_out
      become: true
      ignore_errors: true  # a node that fails stays in the run, for the table

    - name: Check that the scheduler has the node
      gpufleet.nvidia.scheduler_node:
        from_variables: true
        state: known
        gpu_pods: "{{ __upgrade_plan.gpu_pods | default([]) }}"
      register: __upgrade_known
      when:
        - __upgrade_plan.work | default(none) is string and __upgrade_plan.drains
        - __upgrade_plan.settings.scheduler in ['slurm', 'kubernetes']
      delegate_to: "{{ __upgrade_plan.settings.scheduler_host | default('localhost') }}"
      become: "{{ __upgrade_plan.settings.scheduler | default('') == 'slurm' }}"
      ignore_errors: true

    - name: Form the batches
      gpufleet.nvidia.fleet_rollout:
        step: plan
      register: __upgrade_batches
      run_once: true
      delegate_to: localhost

    # A play's hosts and serial cannot read the variables of its own hosts.
    # By pattern, so that an import that --limit passes over does not repeat an earlier import's batches.
    - name: Hand the batches to the next play
      ansible.builtin.set_fact:
        __upgrade_order: "{{ {} if ansible_check_mode else {gpufleet_hosts | string: __upgrade_batches} }}"
      run_once: true
      delegate_to: localhost
      delegate_facts: true

- name: Upgrade
  hosts: "{{ __batches.hosts | default(['!all'], true) }}"
  serial: "{{ __batches.sizes | default([1], true) }}"
  vars:
    __batches: "{{ hostvars['localhost'].__upgrade_order[gpufleet_hosts | default('') | string] | default({}) }}"
  gather_facts: false
  # So that no drained node stands idle while another of its batch waits for a job.
  strategy: host_pinned
  tasks:
    - name: Ask whether the rollout goes on
      gpufleet.nvidia.fleet_rollout:
        step: admit
      register: __upgrade_gate

    - name: Upgrade this node
      ansible.builtin.include_tasks: tasks/upgrade/node.yml
      when: __upgrade_gate.admitted

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __gpufleet_table: upgrade
