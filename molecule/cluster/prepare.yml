---
- name: Set up what the site has beforehand
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Copy the example, for the verifier to edit
      ansible.builtin.copy:
        src: "{{ lab_project }}/examples/cluster/"
        dest: "{{ lab_scratch }}/site/"
        mode: "0644"
      diff: false

    - name: Write slurm.conf, and start slurmctld
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - -c
          - |
            from tests.lab import Lab
            from tests.lab.schedulers import Slurm
            slurm = Slurm(Lab.attach("{{ lab_name }}"), prefix="")
            slurm.start_with_gres({"gpu01": "gpu:3g.40gb:1,gpu:1g.10gb:4,gpu:h100:1"})
        chdir: "{{ lab_project }}"
      changed_when: true
