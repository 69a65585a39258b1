---
- name: Keep the node's warnings for the table
  gpufleet.nvidia.fleet_rollout:
    step: keep_notes

- name: Reboot (several minutes on a large server)
  ansible.builtin.reboot:
    reboot_timeout: "{{ __upgrade_plan.settings.reboot_timeout }}"
  vars:
    ansible_python_interpreter: "{{ __upgrade_plan.interpreter }}"  # EL8's default is too old
  become: true
  ignore_unreachable: true  # the next task fails then

- name: Verify after the reboot, or go back
  gpufleet.nvidia.nvidia_upgrade:
    from_variables: true
    step: advance
  register: __upgrade_last
  become: true

- name: Reboot once more, into the earlier driver
  ansible.builtin.include_tasks: reboot.yml
  when: __upgrade_last.next == 'reboot'
