---
# Install the collection first: ansible-galaxy collection install PATH_OF_ITS_CLONE_OR_ARCHIVE
- name: Set up every node
  hosts: all
  become: true
  gather_facts: false
  roles:
    - role: base
      tags: base

- name: Install the GPU stack
  ansible.builtin.import_playbook: gpufleet.nvidia.provision
  vars:
    gpufleet_hosts: gpu_nodes
    gpufleet_serial: 50%
  tags: gpu

- name: Set up the login nodes
  hosts: login
  become: true
  gather_facts: false
  tags: login
  tasks:
    - name: Tell users where to find help
      ansible.builtin.copy:
        content: "Ask {{ cuda_toolkit_owner }} about CUDA, and see {{ cudnn_docs_url }}\n"
        dest: /etc/motd
        mode: "0644"

- name: Build the site's GPU program
  hosts: gpu_nodes
  become: true
  gather_facts: false
  serial: 1
  roles:
    - role: gpu_app
      tags: gpu  # the same as the import, which sets gpufleet_result
