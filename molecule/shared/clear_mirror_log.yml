---
- name: Prepare for the second run
  hosts: localhost
  gather_facts: false
  vars_files: [vars/lab.yml]
  tasks:
    - name: Clear the mirror's log
      ansible.builtin.command:
        argv: "{{ lab_command + ['requests', lab_name, '--clear'] }}"
        chdir: "{{ lab_project }}"
      changed_when: true
