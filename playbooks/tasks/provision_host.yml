---
- name: Run the roles
  block:
    - name: Driver
      ansible.builtin.import_role:
        name: gpufleet.nvidia.nvidia_driver
        tasks_from: change
        rolespec_validate: false

    - name: CUDA Toolkit
      ansible.builtin.import_role:
        name: gpufleet.nvidia.cuda_toolkit
        tasks_from: change
        rolespec_validate: false

    - name: CuDNN
      ansible.builtin.import_role:
        name: gpufleet.nvidia.cudnn
        tasks_from: change
        rolespec_validate: false

    - name: Run the add-ons that are asked for
      ansible.builtin.include_tasks: add_ons.yml
      when: inventory_hostname in __provision_work.with_add_ons

    - name: Verify the host
      gpufleet.nvidia.cuda_verify:
        from_variables: true
        skip: "{{ __stack_plan.steps.verify[0].skip }}"
        search_paths: "{{ __stack_plan.settings.search_paths }}"
      register: __verify_result
      when:
        - inventory_hostname in __provision_work.to_verify
        - not __nvidia_driver_result.reboot_required | default(false)
      # The closing table reports failures. A failed check need not also print the whole result.
      failed_when: __verify_result.checks is not defined
      ignore_errors: true
      ignore_unreachable: true

  rescue:
    - name: Keep the error for the table
      ansible.builtin.set_fact:
        __stack_plan: "{{ __stack_plan | combine({'role_failed': true}) }}"

- name: Read the host again
  gpufleet.nvidia.nvidia_gpu_facts:
    from_variables: true
    search_paths: "{{ __stack_plan.settings.search_paths }}"
  register: __gpufleet_reading
  when: not ansible_check_mode or inventory_hostname in __provision_work.to_verify
  ignore_errors: true

- name: Set gpufleet_result
  ansible.builtin.set_fact:
    gpufleet_result: "{{ __outcome.result }}"
    __gpufleet_state: "{{ __outcome.state }}"
  vars:
    __outcome: "{{ hostvars[inventory_hostname] | gpufleet.nvidia.role_result }}"
  when: inventory_hostname in __provision_work.with_result
