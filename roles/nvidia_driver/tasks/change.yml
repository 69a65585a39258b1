---
- name: Bring the driver to its state
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
    gpufleet.nvidia.nvidia_driver:
      state: "{{ __stack_plan.steps.driver[0].state }}"
      version: "{{ __stack_plan.steps.driver[0].version }}"
      kernel_modules: "{{ __stack_plan.steps.driver[0].kernel_modules | default('auto') }}"
      source: "{{ __stack_plan.steps.driver[0].source | default('auto') }}"
      kernel: "{{ nvidia_driver_kernel }}"
      allow_replace: "{{ nvidia_driver_allow_replace }}"
  block:
    - name: Install or remove the driver (3 to 10 minutes to build its kernel module)
      gpufleet.nvidia.nvidia_driver:
      register: __nvidia_driver_result

    - name: Reboot if that is needed, safe and allowed
      when:
        - __nvidia_driver_result.reboot_required
        - __nvidia_driver_result.reboot_safe
        - __stack_may_reboot | bool
        - not ansible_check_mode
      block:
        - name: Reboot (several minutes on a large server)
          ansible.builtin.reboot:
            reboot_timeout: "{{ gpufleet_reboot_timeout | default(1800) }}"

        - name: Finish after the reboot
          gpufleet.nvidia.nvidia_driver:
          register: __nvidia_driver_rebooted

        - name: Fail if the reboot did not help
          ansible.builtin.fail:
            msg: >-
              The driver is still not running after a reboot.
              Fix: Look for an older module or nouveau in the initramfs and on the kernel command line.
          when: __nvidia_driver_rebooted.reboot_required

        - name: Take the result from after the reboot
          ansible.builtin.set_fact:
            __nvidia_driver_result: "{{ __nvidia_driver_rebooted }}"

    - name: Say what is left to do
      ansible.builtin.debug:
        msg: "{{ __nvidia_driver_result.next_step }}"
      when: __nvidia_driver_result.reboot_required
