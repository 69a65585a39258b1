---
- name: Create the hosts
  hosts: localhost
  gather_facts: false
  vars_files: [vars/lab.yml]
  tasks:
    - name: Start the lab (the first run builds it, in about two minutes)
      ansible.builtin.command:
        argv: "{{ lab_command + ['up', lab_name, '--hosts', 'molecule/' ~ scenario ~ '/lab/hosts.yml'] }}"
        chdir: "{{ lab_project }}"
      vars:
        scenario: "{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}"
      register: lab_up
      changed_when: true

    - name: Say what the hosts are
      ansible.builtin.debug:
        msg: "{{ lab_up.stderr_lines | last }}"

    - name: Give Molecule the lab's inventory
      ansible.builtin.copy:
        src: "{{ lab_up.stdout }}"
        dest: "{{ lab_scratch }}/inventory/lab.yml"
        mode: "0644"
      diff: false

    - name: Read the fresh hosts
      ansible.builtin.command:
        argv: "{{ lab_command + ['snapshot', lab_name] }}"
        chdir: "{{ lab_project }}"
      register: lab_snapshot
      changed_when: false

    - name: Keep their state for the verifier
      ansible.builtin.copy:
        content: "{{ lab_snapshot.stdout }}"
        dest: "{{ lab_scratch }}/fresh.json"
        mode: "0644"
      diff: false
