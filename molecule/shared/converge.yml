---
- name: Provision with the defaults
  ansible.builtin.import_playbook: gpufleet.nvidia.provision
