---
- name: Show the result
  gpufleet.nvidia.fleet_summary:
    table: "{{ __gpufleet_table }}"
  register: __gpufleet_summary
  run_once: true
  delegate_to: localhost

# Even a skipped task starts a process for each host, and end_play starts none.
- name: Finish, unless a host has an error
  ansible.builtin.meta: end_play
  when: not __gpufleet_summary.errors

- name: Fail the hosts with an error
  ansible.builtin.fail:
    msg: "{{ __gpufleet_summary.errors[inventory_hostname] }}"
  when: inventory_hostname in __gpufleet_summary.errors
