---
# One task that loops, since a task for each host would start a process for each.
- name: Set gpufleet_result for the plays that follow
  ansible.builtin.set_fact:
    gpufleet_result: "{{ __outcome.result }}"
    __gpufleet_state: "{{ __outcome.state }}"
  vars:
    __outcome: "{{ hostvars[item] | gpufleet.nvidia.role_result }}"
  loop: "{{ __provision_work.with_result | default([]) }}"
  run_once: true
  delegate_to: "{{ item }}"
  delegate_facts: true

- name: Show the result
  ansible.builtin.import_tasks: show_result.yml
