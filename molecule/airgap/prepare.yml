---
- name: Describe the site
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Ask for the fingerprint of the key that stands in for EPEL's
      ansible.builtin.command:
        argv: "{{ lab_command + ['fingerprint', 'epel'] }}"
        chdir: "{{ lab_project }}"
      register: lab_epel
      changed_when: false

    - name: Write the site's variables
      ansible.builtin.copy:
        content: "{{ {'all': {'vars': site}} | to_nice_yaml }}"
        dest: "{{ lab_scratch }}/inventory/site.yml"
        mode: "0644"
      vars:
        site:
          gpufleet_repo_key_fingerprint: >-
            {{ hostvars['rocky-node'].gpufleet_repo_key_fingerprint | combine({'epel': lab_epel.stdout}) }}
          gpufleet_container_toolkit: true
          gpufleet_report_dir: "{{ lab_scratch }}/report"
          gpufleet_bundle_for: "{{ lab_scratch }}/report/report.json"
          gpufleet_bundle_dir: "{{ lab_scratch }}/outside/bundle"
          gpufleet_bundle_tar: "{{ lab_scratch }}/outside/bundle.tar"
          gpufleet_bundle: "{{ lab_scratch }}/bundle"

    - name: Read them
      ansible.builtin.meta: refresh_inventory

- name: Inside, report on the nodes
  ansible.builtin.import_playbook: gpufleet.nvidia.report
  vars:
    gpufleet_hosts: "*-node"

- name: Outside, build for today's driver and the next
  ansible.builtin.import_playbook: gpufleet.nvidia.bundle
  vars:
    gpufleet_hosts: "*-builder"
    gpufleet_bundle_stacks:
      - nvidia_driver_version: 570
      - {nvidia_driver_version: 580, cuda_toolkit_version: none}

- name: Carry the tar file in, and close the site
  hosts: localhost
  gather_facts: false
  vars_files: [../shared/vars/lab.yml]
  tasks:
    - name: Unpack the bundle
      ansible.builtin.unarchive:
        src: "{{ lab_scratch }}/outside/bundle.tar"
        dest: "{{ lab_scratch }}"
        remote_src: true
      diff: false

    - name: Leave nothing of the outside
      ansible.builtin.file:
        path: "{{ lab_scratch }}/outside"
        state: absent
      diff: false

    - name: Stop the mirror
      ansible.builtin.command:
        argv: "{{ lab_command + ['stop_mirror', lab_name] }}"
        chdir: "{{ lab_project }}"
      changed_when: true
