---
- name: Select the hosts
  ansible.builtin.import_playbook: plays/select.yml
  vars: &parts
    __gpufleet_works_on_windows: true
    __gpufleet_chooses_versions: true
    __gpufleet_tags:  # as in provision.yml
      - nvidia_driver
      - cuda_toolkit
      - cudnn
      - cuda_libraries
      - gpufleet_environments
      - nvidia_gpu_settings
      - nvidia_container_toolkit
      - nvidia_dcgm
      - slurm_gres
      - verify

- name: Plan every host
  hosts: "{{ gpufleet_hosts | default('all') | gpufleet.nvidia.require_hosts(groups) }}"
  gather_facts: false
  strategy: linear
  vars: *parts
  tasks:
    - name: Plan
      ansible.builtin.import_tasks: tasks/plan.yml
      check_mode: true  # or a bundle's packages would be copied to the hosts
      tags: "{{ __gpufleet_tags | difference(ansible_skip_tags) }}"

- name: Sum up
  ansible.builtin.import_playbook: plays/sum_up.yml
  vars:
    <<: *parts
    __gpufleet_table: plan
