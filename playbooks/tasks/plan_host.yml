---
- name: Select the hosts
  ansible.builtin.import_role:
    name: gpufleet.nvidia._select
    rolespec_validate: false

# Hosts that fail here stay in the run, for the table; the last task fails them.
- name: Plan
  ansible.builtin.import_role:
    name: gpufleet.nvidia._stack
    tasks_from: plan
    rolespec_validate: false
  become: true
  ignore_errors: true  # noqa: ignore-errors
  ignore_unreachable: true
  when: __gpufleet_selected | default(true)

- name: Keep the plan for the table
  ansible.builtin.set_fact:
    __nvidia_driver_result: {}
    __provision_outcome:
      plan: "{{ __stack_plan }}"
      deselected: "{{ not __gpufleet_selected | default(true) and not __gpufleet_unread | default({}) }}"
      unreachable: "{{ __gpufleet_unread.status | default('') == 'unreachable' }}"
      skipped: "{{ __gpufleet_unread.message if __plan_unfit else __stack_plan | gpufleet.nvidia.skip_reason }}"
      error: "{{ '' if __plan_unfit else __gpufleet_unread.message | default('') }}"
  vars:
    __plan_unfit: "{{ __gpufleet_unread.status | default('') == 'skipped' }}"
  when: __gpufleet_is_linux | default(true)
