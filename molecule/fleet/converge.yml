---
- name: Upgrade across the renaming at 590
  ansible.builtin.import_playbook: gpufleet.nvidia.upgrade
  vars:
    gpufleet_hosts: all,!head
    gpufleet_serial: 2
    nvidia_driver_version: "590"
    gpufleet_upgrade_scheduler: slurm
    gpufleet_upgrade_scheduler_host: head
    gpufleet_upgrade_node_name: slurm-{{ inventory_hostname }}
