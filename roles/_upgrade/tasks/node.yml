---
- name: Take this node through its upgrade
  module_defaults:
    gpufleet.nvidia.nvidia_upgrade: "{{ __upgrade_options }}"
    gpufleet.nvidia.scheduler_node: "{{ __upgrade_node }}"
  block:
    - name: Check that the plan still holds
      gpufleet.nvidia.nvidia_upgrade:
        step: begin
      become: true
      register: __upgrade_begun
      ignore_errors: true

    - name: Start from a clean slate
      ansible.builtin.set_fact:
        __upgrade_last: "{{ __upgrade_begun }}"
        __upgrade_failures: "{{ [__upgrade_begun.msg] if __upgrade_begun is failed else [] }}"
        __upgrade_notes: []
        __upgrade_finished: {}
        __upgrade_service: {}

    - name: Drain and switch
      ansible.builtin.include_tasks: switch.yml
      when: __upgrade_begun.next | default('') in ['drain', 'advance']

    - name: Return to service, or say why not
      ansible.builtin.include_tasks: return.yml
      when: __upgrade_begun is not failed

- name: Note how this node ended
  gpufleet.nvidia.fleet_rollout:
    step: record
    results:
      begun: "{{ __upgrade_begun }}"
      last: "{{ __upgrade_last | combine({'notes': (__upgrade_notes + __upgrade_last.notes | default([])) | unique}) }}"
      finished: "{{ __upgrade_finished }}"
      scheduler: "{{ __upgrade_service }}"
      failures: "{{ __upgrade_failures }}"
