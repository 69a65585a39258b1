---
# Registers __gpufleet_same_stack. Every host of a group is read, so that --limit does not change the choice.
- name: List the hosts that share a stack
  gpufleet.nvidia.fleet_select:
    hosts: same_stack_members
  register: __same_stack_members
  run_once: true
  delegate_to: localhost

- name: Read the hosts that share a stack
  gpufleet.nvidia.nvidia_gpu_facts:
    from_variables: true
  register: __same_stack_reading
  when: inventory_hostname in __same_stack_members.inside
  ignore_errors: true  # the choice names the hosts that could not be read
  ignore_unreachable: true

- name: Read those that are outside this run
  gpufleet.nvidia.nvidia_gpu_facts:
    from_variables: true
    variables_of: "{{ item }}"
  loop: "{{ __same_stack_members.outside | default([]) }}"
  register: __same_stack_outside
  run_once: true
  delegate_to: "{{ item }}"
  delegate_facts: true
  ignore_errors: true
  ignore_unreachable: true

- name: Choose each group's CUDA, cuDNN and frameworks
  gpufleet.nvidia.fleet_select:
    hosts: same_stack
  register: __same_stack_libraries
  run_once: true
  delegate_to: localhost

- name: Ask one host of each kind for the releases of what is still to be installed
  gpufleet.nvidia.nvidia_stack_info:
    from_variables: true
    variables_of: "{{ item }}"
    manage: [driver]
    locked: "{{ __same_stack_libraries.options[item] }}"
    describe: offers
  loop: "{{ __same_stack_libraries.to_ask | default({}) | list }}"
  register: __same_stack_offers
  run_once: true
  delegate_to: "{{ item }}"
  check_mode: true
  become: true
  ignore_errors: true  # that host's own plan reports the cause
  ignore_unreachable: true

- name: Choose each group's releases
  gpufleet.nvidia.fleet_select:
    hosts: same_releases
  register: __gpufleet_same_stack
  run_once: true
  delegate_to: localhost
