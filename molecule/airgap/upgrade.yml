---
- name: Upgrade both nodes from the bundle
  ansible.builtin.import_playbook: gpufleet.nvidia.upgrade
  vars:
    gpufleet_hosts: "*-node"
    nvidia_driver_version: 580

- name: Keep what the nodes run now
  hosts: "*-node"
  gather_facts: false
  tasks:
    - name: Copy the loaded module's version
      ansible.builtin.command: cp /proc/driver/nvidia/version /root/after-upgrade
      changed_when: true

- name: Roll one back
  ansible.builtin.import_playbook: gpufleet.nvidia.upgrade
  vars:
    gpufleet_hosts: ubuntu-node
    gpufleet_upgrade_rollback: true
