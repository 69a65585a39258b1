---
- name: Install the driver to start from
  ansible.builtin.import_playbook: gpufleet.nvidia.provision
  vars:
    gpufleet_hosts: all,!head
    nvidia_driver_version: "580"
    cuda_toolkit_version: none
    cudnn_version: none

- name: Start the cluster
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Start Slurm, with a job that ends once its node is draining
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.lab.schedulers, "{{ lab_name }}", ubuntu-1]
        chdir: "{{ lab_project }}"
      changed_when: true
