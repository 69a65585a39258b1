---
# Even set_fact loads a host's connection plugin, so no task may run on a Windows host or a network device.
__gpufleet_is_linux: >-  # noqa: var-naming[no-role-prefix]
  {{ {'ansible_connection': ansible_connection | default(''), 'ansible_shell_type': ansible_shell_type | default(''),
      'ansible_network_os': ansible_network_os | default('')} | gpufleet.nvidia.skip_reason == '' }}

# Until gpufleet_where narrows it.
__gpufleet_selected: "{{ __gpufleet_is_linux }}"  # noqa: var-naming[no-role-prefix]
