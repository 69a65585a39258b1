---
# In the order of ADD_ONS. A loop would not keep that order where hosts have different add-ons.
- name: Libraries
  ansible.builtin.import_role:
    name: gpufleet.nvidia.cuda_toolkit
    tasks_from: libraries
    rolespec_validate: false

- name: Virtual environments
  ansible.builtin.import_role:
    name: gpufleet.nvidia.gpufleet_environments
    tasks_from: change
    rolespec_validate: false

- name: GPU settings
  ansible.builtin.import_role:
    name: gpufleet.nvidia.nvidia_gpu_settings
    tasks_from: change
    rolespec_validate: false
  when: not __nvidia_driver_result.reboot_required | default(false)

- name: Container toolkit
  ansible.builtin.import_role:
    name: gpufleet.nvidia.nvidia_container_toolkit
    tasks_from: change
    rolespec_validate: false

- name: DCGM
  ansible.builtin.import_role:
    name: gpufleet.nvidia.nvidia_dcgm
    tasks_from: change
    rolespec_validate: false

- name: Slurm's gres.conf
  ansible.builtin.import_role:
    name: gpufleet.nvidia.slurm_gres
    tasks_from: change
    rolespec_validate: false
