---
- name: Keep what the node has said so far
  ansible.builtin.set_fact:
    __upgrade_notes: "{{ __upgrade_notes + __upgrade_last.notes | default([]) }}"

- name: Reboot (several minutes on a large server)
  ansible.builtin.reboot:
    reboot_timeout: "{{ gpufleet_reboot_timeout | default(1800) }}"
  vars:
    ansible_python_interpreter: "{{ __upgrade_plan.interpreter }}"  # EL8's default is too old
  become: true
  ignore_unreachable: true  # the next task fails then

- name: Verify after the reboot, or go back
  gpufleet.nvidia.nvidia_upgrade:
    step: advance
  become: true
  register: __upgrade_last

- name: Reboot once more, into the earlier driver
  ansible.builtin.include_tasks: reboot.yml
  when: __upgrade_last.next == 'reboot'
