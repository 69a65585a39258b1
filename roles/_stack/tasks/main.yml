---
- name: Plan and simulate (up to a minute)
  gpufleet.nvidia.nvidia_stack_info:
    from_variables: true
    manage: "{{ __stack_manage | default(omit) }}"
    keep_index: true
  register: __stack_plan

- name: Say why this host is skipped
  ansible.builtin.debug:
    msg: "Skipped: {{ __stack_plan.skipped_because }} Name a toolkit or set gpufleet_assume_gpus to install here."
  when: __stack_plan.skipped_because | default(none) is string
