---
- name: Plan and simulate (up to a minute)
  gpufleet.nvidia.nvidia_stack_info:
    from_variables: true
    keep_index: true
  register: __stack_plan
  when: inventory_hostname not in __gpufleet_selection.left_out
  become: true
  # A host that fails stays in the run, for the table. sum_up.yml fails it.
  ignore_errors: true
  ignore_unreachable: true
