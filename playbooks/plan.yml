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
      check_mode: true  # or a bundle's packages would be copied to the hosts

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __gpufleet_table: plan
