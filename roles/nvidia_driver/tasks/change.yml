---
- name: Bring the driver to its state
  module_defaults:
    group/gpufleet.nvidia.install: "{{ __stack_options }}"
    gpufleet.nvidia.nvidia_driver:
      state: "{{ __nvidia_driver_step.state }}"
      version: "{{ __nvidia_driver_step.version }}"
      kernel_modules: "{{ __nvidia_driver_step.kernel_modules | default('auto') }}"
      source: "{{ __nvidia_driver_step.source | default('auto') }}"
      compute_only: "{{ __nvidia_driver_step.compute_only | default('auto') }}"
      prebuilt: "{{ __nvidia_driver_step.prebuilt | default('auto') }}"
      fabric_manager: "{{ __nvidia_driver_step.fabric_manager | default('auto') }}"
      checksum: "{{ __nvidia_driver_step.checksum | default('') }}"
      kernel: "{{ __nvidia_driver_step.kernel | default('') }}"
      module_parameters: "{{ __nvidia_driver_step.module_parameters | default('auto') }}"
      peermem: "{{ __nvidia_driver_step.peermem | default('auto') }}"
      persistence: "{{ __nvidia_driver_step.persistence | default(true) }}"
      device_nodes: "{{ __nvidia_driver_step.device_nodes | default('auto') }}"
      allow_replace: "{{ __nvidia_driver_step.allow_replace | default(false) }}"
      take_over: "{{ __nvidia_driver_step.take_over | default(false) }}"
      index_read_at: "{{ __stack_plan.index_read_at | default(0, true) }}"
      # These may be secret, so the plan does not carry them.
      src: "{{ nvidia_driver_src }}"
      signing_key: "{{ nvidia_driver_signing_key }}"
      signing_certificate: "{{ nvidia_driver_signing_certificate }}"
  vars:
    __nvidia_driver_step: "{{ __stack_plan.steps.driver[0] }}"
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
          vars:
            ansible_python_interpreter: "{{ __stack_plan.interpreter }}"  # EL8's default is too old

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
