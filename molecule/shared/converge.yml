---
- name: Provision with no wishes
  ansible.builtin.import_playbook: gpufleet.nvidia.provision
