---
- name: Select the hosts
  ansible.builtin.import_playbook: plays/select.yml

- name: Plan every host
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups, ansible_play_batch) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Plan
      ansible.builtin.import_tasks: tasks/plan.yml

    - name: Find the hosts that have work to do
      gpufleet.nvidia.fleet_select:
        hosts: with_work
      register: __provision_work
      run_once: true
      delegate_to: localhost

- name: Provision
  hosts: >-  # keep_excluded: hosts that fail a `when` on import_playbook stay in this play, and skip its tasks
    {{ gpufleet_hosts | default('all')
       | gpufleet.nvidia.require_hosts(groups, ansible_play_batch, keep_excluded=true) }}
  gather_facts: false
  # The regex takes the batch sizes out of a list such as [1, 25%], which -e gives as text.
  serial: "{{ gpufleet_serial | default(0) | string | regex_findall('[0-9.]+ ?%?') or 0 }}"
  become: true
  tasks:
    - name: Skip the roles if no host needs them
      ansible.builtin.meta: end_play
      when: not __provision_work.hosts

    - name: Install the driver, CUDA Toolkit, cuDNN and container toolkit where needed, and verify
      ansible.builtin.include_tasks: tasks/provision_host.yml
      when: inventory_hostname in __provision_work.hosts

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __gpufleet_table: provision
