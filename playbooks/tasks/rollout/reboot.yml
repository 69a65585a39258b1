---
- name: Keep the node's warnings for the table
  gpufleet.nvidia.fleet_rollout:
    step: keep_notes

- name: Reboot (several minutes on a large server)
  ansible.builtin.reboot:
    reboot_timeout: "{{ __rollout_plan.settings.reboot_timeout }}"
  # The action waits twice, and reads its clock only between logins. One that the shutdown cuts off never ends.
  timeout: "{{ 2 * __rollout_plan.settings.reboot_timeout | int + 60 }}"
  vars:
    ansible_python_interpreter: "{{ __rollout_plan.interpreter }}"  # EL8's default is too old
  become: true
  ignore_unreachable: true  # the next task fails then

- name: Verify after the reboot
  gpufleet.nvidia.rollout_step:
    workflow: "{{ __rollout_workflow }}"
    step: advance
  register: __rollout_last
  become: true

- name: Reboot once more, into an upgrade's earlier driver
  ansible.builtin.include_tasks: reboot.yml
  when: __rollout_last.next == 'reboot'
