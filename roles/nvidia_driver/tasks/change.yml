---
- name: Install or remove the driver (3 to 10 minutes to build its kernel module)
  gpufleet.nvidia.nvidia_driver:
    planned: "{{ __stack_plan.steps.driver[0] }}"
  register: __nvidia_driver_result
  when: __stack_plan.steps.driver | length > 0

- name: Reboot if that is needed, safe and allowed
  ansible.builtin.include_tasks: reboot.yml
  when:
    - __nvidia_driver_result.reboot_required | default(false)
    - __nvidia_driver_result.reboot_safe
    - __stack_plan.settings.allow_reboot
    - not ansible_check_mode
