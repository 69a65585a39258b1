---
- name: Provision
  ansible.builtin.import_playbook: gpufleet.nvidia.provision
