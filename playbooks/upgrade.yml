---
- name: Select the hosts
  ansible.builtin.import_playbook: plays/select.yml
  vars:
    __gpufleet_hosts_required: true
    __gpufleet_chooses_versions: true
    __gpufleet_moves_drivers: true

- name: Upgrade
  ansible.builtin.import_playbook: plays/rollout.yml
  vars:
    __rollout_workflow: upgrade

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    __gpufleet_table: upgrade
