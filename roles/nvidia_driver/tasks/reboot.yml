---
- name: Reboot (several minutes on a large server)
  ansible.builtin.reboot:
    reboot_timeout: "{{ __stack_plan.settings.reboot_timeout }}"
  # The action waits twice, and reads its clock only between logins. One that the shutdown cuts off never ends.
  timeout: "{{ 2 * __stack_plan.settings.reboot_timeout | int + 60 }}"
  vars:
    ansible_python_interpreter: "{{ __stack_plan.interpreter }}"  # EL8's default is too old

- name: Finish after the reboot
  gpufleet.nvidia.nvidia_driver:
    planned: "{{ __stack_plan.steps.driver[0] }}"
  register: __nvidia_driver_result

- name: Fail if the reboot did not help
  ansible.builtin.fail:
    msg: >-
      The driver is still not running after a reboot.
      Fix: Look for an older module or nouveau in the initramfs and on the kernel command line.
  when: __nvidia_driver_result.reboot_required
