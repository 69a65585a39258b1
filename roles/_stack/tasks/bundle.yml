---
- name: Note each host with its requested versions
  ansible.builtin.set_fact:
    __bundle_host:
      name: "{{ inventory_hostname }}"
      facts: "{{ __select_reading.ansible_facts.nvidia_gpu | default({}) }}"
      wishes: "{{ __stack_bundle_variables }}"
  when:
    - __gpufleet_is_linux | default(true)
    - __gpufleet_selected | default(true) or __gpufleet_unread | default({}) | length > 0
  no_log: true  # a src may hold a password

- name: Build on one host of each system
  vars:
    __bundle_hosts: "{{ ansible_play_hosts | map('extract', hostvars, '__bundle_host') | select('defined') | list }}"
  module_defaults:
    gpufleet.nvidia.nvidia_bundle:
      dest: "{{ gpufleet_bundle_dir | default('gpufleet-bundle', true) }}"
  block:
    - name: Check where the bundle goes  # noqa: run-once[task]
      gpufleet.nvidia.nvidia_bundle:
        tar: "{{ gpufleet_bundle_tar | default(omit, true) }}"
      check_mode: true
      changed_when: false
      run_once: true
      delegate_to: localhost

    - name: Choose the builders  # noqa: run-once[task]
      ansible.builtin.set_fact:
        __bundle_builders: "{{ __bundle_hosts | gpufleet.nvidia.bundle_builders(gpufleet_bundle_for | default(none)) }}"
      run_once: true
      delegate_to: localhost

    - name: Resolve and download (some GB for each stack)
      gpufleet.nvidia.nvidia_bundle:
        nodes: "{{ gpufleet_bundle_for if gpufleet_bundle_for | default('', true) else __bundle_hosts }}"
        wishes: "{{ __stack_bundle_variables }}"
        stacks: "{{ gpufleet_bundle_stacks | default(omit) }}"
        present: "{{ gpufleet_bundle_present | default(omit) }}"
        packages: "{{ gpufleet_bundle_packages | default(omit) }}"
      become: true
      when: inventory_hostname in __bundle_builders

    - name: Sum up, and pack if asked to  # noqa: run-once[task]
      gpufleet.nvidia.nvidia_bundle:
        tar: "{{ gpufleet_bundle_tar | default(omit, true) }}"
      register: __bundle_result
      run_once: true
      delegate_to: localhost

    - name: Show the bundle  # noqa: run-once[task]
      gpufleet.nvidia.print_lines:
        lines: >-
          {{ __bundle_result.summary + ['Check mode: nothing was fetched.' if ansible_check_mode
             else 'The bundle is in ' ~ [__bundle_result.dest, __bundle_result.tar] | select | join(' and ') ~ '.'] }}
      run_once: true
      delegate_to: localhost
