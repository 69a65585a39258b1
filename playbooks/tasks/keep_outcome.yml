---
- name: Keep the plan for the table
  ansible.builtin.set_fact:
    __nvidia_driver_result: {}
    __nvidia_container_toolkit_result: {}
    __provision_outcome:
      plan: "{{ __stack_plan }}"
      deselected: "{{ not __gpufleet_selected | default(true) and not __gpufleet_unread | default({}) }}"
      unreachable: "{{ __gpufleet_unread.status | default('') == 'unreachable' }}"
      skipped: "{{ __gpufleet_unread.message if __plan_unfit else __stack_plan | gpufleet.nvidia.skip_reason }}"
      error: "{{ '' if __plan_unfit else __gpufleet_unread.message | default('') }}"
  vars:
    __plan_unfit: "{{ __gpufleet_unread.status | default('') == 'skipped' }}"
  when: __gpufleet_is_linux | default(true)
