---
__stack_options:  # noqa: var-naming[no-role-prefix]
  mirror: "{{ gpufleet_mirror | default('') }}"
  bundle: "{{ gpufleet_bundle | default('', true) }}"
  proxy: "{{ gpufleet_proxy | default('', true) }}"
  no_proxy: "{{ gpufleet_no_proxy | default('', true) }}"
  repo_key_fingerprint: "{{ gpufleet_repo_key_fingerprint | default('') }}"
  add_repository: "{{ gpufleet_add_repository | default(nvidia_driver_add_repos | default(true)) }}"
  assume_gpus: "{{ gpufleet_assume_gpus | default([]) }}"
  platform: "{{ gpufleet_platform | default('auto', true) }}"
  catalog: "{{ gpufleet_catalog | default({}, true) }}"
  lock_timeout: "{{ gpufleet_lock_timeout | default(600) }}"
  retries: "{{ gpufleet_retries | default(3) }}"
  cache_dir: "{{ gpufleet_cache_dir | default('', true) }}"
  ca_path: "{{ gpufleet_ca_path | default('', true) }}"
  conda_channel: "{{ gpufleet_conda_channel | default('conda-forge', true) }}"
  conda_executable: "{{ gpufleet_conda_executable | default('', true) }}"

__stack_may_reboot:  # noqa: var-naming[no-role-prefix]
  "{{ gpufleet_allow_reboot | default(false) | bool and not nvidia_driver_skip_reboot | default(false) | bool }}"

# In check mode the planned driver is not there yet, and toolkit and cuDNN must still be checked against it.
__stack_driver_version:  # noqa: var-naming[no-role-prefix]
  "{{ __stack_plan.steps.driver | map(attribute='version') | first | default('auto') }}"
