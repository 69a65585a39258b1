---
lab_name: molecule-{{ lookup('ansible.builtin.env', 'MOLECULE_SCENARIO_NAME') }}
lab_command: ["{{ ansible_playbook_python }}", -m, tests.lab]
lab_project: "{{ playbook_dir }}/../.."
lab_scratch: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}"
