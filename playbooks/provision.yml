---
- name: Select the hosts
  ansible.builtin.import_playbook: plays/select.yml
  vars: &parts
    __gpufleet_works_on_windows: true
    __gpufleet_chooses_versions: true
    # Every task has those of these tags that are not skipped. The plan then leaves out the parts that must not run.
    __gpufleet_tags:
      - nvidia_driver
      - cuda_toolkit
      - cudnn
      - cuda_libraries
      - gpufleet_environments
      - nvidia_gpu_settings
      - nvidia_container_toolkit
      - nvidia_dcgm
      - slurm_gres
      - verify

- name: Plan every host
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups) }}"
  gather_facts: false
  strategy: linear
  vars: *parts
  tasks:
    - name: Plan
      tags: &any_part "{{ __gpufleet_tags | difference(ansible_skip_tags) }}"
      block:
        - name: Plan
          ansible.builtin.import_tasks: tasks/plan.yml

        - name: Find the hosts that have work to do
          gpufleet.nvidia.fleet_select:
            hosts: with_work
          register: __provision_work
          run_once: true
          delegate_to: localhost

        - name: Go on, unless a host without work needs gpufleet_result
          ansible.builtin.meta: end_play
          when: not __provision_work.only_result

        # One task that loops, since a task for each host would start a process for each.
        - name: Set gpufleet_result for the hosts that have no work
          ansible.builtin.set_fact:
            gpufleet_result: "{{ __outcome.result }}"
            __gpufleet_state: "{{ __outcome.state }}"
          vars:
            __outcome: "{{ hostvars[item] | gpufleet.nvidia.role_result }}"
          loop: "{{ __provision_work.only_result }}"
          run_once: true
          delegate_to: "{{ item }}"
          delegate_facts: true

- name: Provision
  # keep_excluded: hosts that fail a `when` on import_playbook stay in this play, and skip its tasks.
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, keep_excluded=true) }}"
  gather_facts: false
  # The regex takes the batch sizes out of a list such as [1, 25%], which -e gives as text.
  serial: "{{ gpufleet_serial | default(0) | string | regex_findall('[0-9.]+ ?%?') or 0 }}"
  become: true
  vars: *parts
  tasks:
    - name: Provision
      tags: *any_part
      block:
        - name: Skip the roles if no host needs them
          ansible.builtin.meta: end_play
          when: not __provision_work.hosts

        - name: Install the driver, CUDA Toolkit, cuDNN and add-ons where needed, and verify
          ansible.builtin.include_tasks: tasks/provision_host.yml
          when: inventory_hostname in __provision_work.hosts

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    <<: *parts
    __gpufleet_table: provision
