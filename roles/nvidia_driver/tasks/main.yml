---
- name: Plan
  ansible.builtin.import_role:
    name: gpufleet.nvidia._stack
  vars:
    __stack_manage: [driver]

# The playbook provision has a plan of all parts, and runs only this.
- name: Carry out the plan
  ansible.builtin.import_tasks: change.yml

- name: Say what is left to do
  ansible.builtin.debug:
    msg: "{{ __nvidia_driver_result.next_step }}"
  when: __nvidia_driver_result.reboot_required | default(false)

- name: Set gpufleet_result
  ansible.builtin.import_role:
    name: gpufleet.nvidia._stack
    tasks_from: result
