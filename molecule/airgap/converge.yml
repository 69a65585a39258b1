---
- name: Provision from the bundle
  ansible.builtin.import_playbook: gpufleet.nvidia.provision
  vars:
    gpufleet_hosts: "*-node"
    nvidia_driver_version: 570
