---
- name: Read the host again
  gpufleet.nvidia.nvidia_gpu_facts:
    from_variables: true
    search_paths: "{{ __stack_plan.settings.search_paths }}"
  register: __gpufleet_reading  # noqa: var-naming[no-role-prefix]
  when: __stack_plan.steps.values() | flatten | length > 0 and not __stack_plan.settings.check_mode

- name: Set gpufleet_result  # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    gpufleet_result: "{{ __stack_outcome.result }}"
    __gpufleet_state: "{{ __stack_outcome.state }}"
  vars:
    __stack_outcome: "{{ hostvars[inventory_hostname] | gpufleet.nvidia.role_result }}"
