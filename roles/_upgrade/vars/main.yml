---
__upgrade_scheduler: >-  # noqa: var-naming[no-role-prefix]
  {{ gpufleet_upgrade_scheduler | default('tasks' if gpufleet_upgrade_drain_tasks | default('') else '')
     | string | trim | lower }}

__upgrade_options:  # noqa: var-naming[no-role-prefix]
  scheduler: "{{ __upgrade_scheduler }}"
  drain_timeout: "{{ gpufleet_upgrade_drain_timeout | default(3600) }}"
  accept: "{{ gpufleet_upgrade_accept | default([]) }}"
  services: "{{ gpufleet_upgrade_services | default([]) }}"
  kill: "{{ gpufleet_upgrade_kill | default(false) }}"
  evict_daemonsets: "{{ gpufleet_upgrade_evict_daemonsets | default(false) }}"
  always_reboot: "{{ gpufleet_upgrade_always_reboot | default(false) }}"
  rollback: "{{ gpufleet_upgrade_rollback | default(false) }}"
  unlock: "{{ gpufleet_upgrade_unlock | default(false) }}"
  from_variables: true
  verify:
    checks: >-
      {{ gpufleet_verify_checks | gpufleet.nvidia.as_list('gpufleet_verify_checks')
         if gpufleet_verify_checks is defined else omit }}
    skip: >-
      {{ gpufleet_verify_skip | gpufleet.nvidia.as_list('gpufleet_verify_skip')
         if gpufleet_verify_skip is defined else omit }}
    timeout: "{{ gpufleet_verify_timeout | default(omit) }}"
    python: "{{ gpufleet_verify_python | default(omit) }}"
    frameworks: >-
      {{ gpufleet_verify_frameworks | gpufleet.nvidia.as_list('gpufleet_verify_frameworks')
         if gpufleet_verify_frameworks is defined else omit }}
    search_paths: >-
      {{ gpufleet_facts_search_paths | default([]) | gpufleet.nvidia.as_list('gpufleet_facts_search_paths') }}

__upgrade_node:  # noqa: var-naming[no-role-prefix]
  scheduler: "{{ __upgrade_scheduler }}"
  name: "{{ gpufleet_upgrade_node_name | default(inventory_hostname, true) }}"
  timeout: "{{ __upgrade_options.drain_timeout }}"
  command: "{{ gpufleet_upgrade_scheduler_command | default('') }}"
  evict_daemonsets: "{{ gpufleet_upgrade_evict_daemonsets | default(false) }}"
  delete_emptydir_data: "{{ gpufleet_upgrade_delete_emptydir_data | default(false) }}"
  evict_kinds: "{{ gpufleet_upgrade_evict_kinds | default([]) }}"
  gpu_pods: "{{ __upgrade_begun.gpu_pods | default(__upgrade_plan.gpu_pods | default([])) }}"

__upgrade_by_command:  # noqa: var-naming[no-role-prefix]
  "{{ __upgrade_scheduler in ['slurm', 'kubernetes'] }}"
__upgrade_scheduler_host: >-  # noqa: var-naming[no-role-prefix]
  {{ gpufleet_upgrade_scheduler_host
     | default('localhost' if __upgrade_scheduler == 'kubernetes' else inventory_hostname, true) }}

# Relative to where Ansible was started, and not to this collection.
__upgrade_task_files:  # noqa: var-naming[no-role-prefix]
  drain: "{{ gpufleet_upgrade_drain_tasks | default('', true) | expanduser | realpath }}"
  resume: "{{ gpufleet_upgrade_resume_tasks | default('', true) | expanduser | realpath }}"
