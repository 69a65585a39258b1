---
- name: Destroy the hosts
  hosts: localhost
  gather_facts: false
  vars_files: [vars/lab.yml]
  tasks:
    - name: Remove the lab
      ansible.builtin.command:
        argv: "{{ lab_command + ['down', lab_name] }}"
        chdir: "{{ lab_project }}"
      changed_when: true
