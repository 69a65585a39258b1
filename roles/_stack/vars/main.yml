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

__stack_request:  # noqa: var-naming[no-role-prefix]
  driver_version: "{{ nvidia_driver_version }}"
  kernel_modules: "{{ nvidia_driver_kernel_modules | default(omit, true) }}"
  source: "{{ nvidia_driver_source | default(omit, true) }}"
  compute_only: "{{ nvidia_driver_compute_only | default(omit) }}"
  prebuilt: "{{ nvidia_driver_prebuilt | default(omit) }}"
  fabric_manager: "{{ nvidia_driver_fabric_manager | default(omit) }}"
  src: "{{ nvidia_driver_src | default(omit, true) }}"
  checksum: "{{ nvidia_driver_checksum | default(omit, true) }}"
  kernel: "{{ nvidia_driver_kernel | default(omit, true) }}"
  signing_key: "{{ nvidia_driver_signing_key | default(omit, true) }}"
  signing_certificate: "{{ nvidia_driver_signing_certificate | default(omit, true) }}"
  module_parameters: "{{ nvidia_driver_module_parameters | default(omit) }}"
  peermem: "{{ nvidia_driver_peermem | default(omit) }}"
  persistence: "{{ nvidia_driver_persistence | default(omit) }}"
  device_nodes: "{{ nvidia_driver_device_nodes | default(omit) }}"
  allow_replace: "{{ nvidia_driver_allow_replace | default(omit) }}"
  take_over: "{{ nvidia_driver_take_over | default(omit) }}"
  toolkit_version: "{{ cuda_toolkit_version }}"
  toolkit_components: >-
    {{ cuda_toolkit_components | gpufleet.nvidia.as_list('cuda_toolkit_components')
       if cuda_toolkit_components is defined else omit }}
  modulefiles: "{{ cuda_toolkit_modulefiles | default(omit, true) }}"
  compat: "{{ cuda_toolkit_compat | default(omit) }}"
  cudnn_version: "{{ cudnn_version }}"
  cudnn_components: >-
    {{ cudnn_components | gpufleet.nvidia.as_list('cudnn_components')
       if cudnn_components is defined else omit }}
  framework: "{{ gpufleet_framework | default(omit) }}"

__stack_may_reboot:  # noqa: var-naming[no-role-prefix]
  "{{ gpufleet_allow_reboot | default(false) | gpufleet.nvidia.as_switch('gpufleet_allow_reboot')
      and not nvidia_driver_skip_reboot | default(false) | bool }}"

# In check mode the planned driver is not there yet, and toolkit and cuDNN must still be checked against it.
__stack_driver_version:  # noqa: var-naming[no-role-prefix]
  "{{ __stack_plan.steps.driver | map(attribute='version') | first | default('auto') }}"

__stack_legacy_names:  # noqa: var-naming[no-role-prefix]
  "{{ query('ansible.builtin.varnames', '^nvidia_driver_(branch|rhel_branch|package_version|ubuntu_.*)$') }}"

# All that decides which files a host needs, by the names that a bundle's stacks use.
__stack_bundle_variables:  # noqa: var-naming[no-role-prefix]
  nvidia_driver_version: "{{ nvidia_driver_version }}"
  nvidia_driver_kernel_modules: "{{ nvidia_driver_kernel_modules | default('auto') }}"
  nvidia_driver_source: "{{ nvidia_driver_source | default('auto') }}"
  nvidia_driver_compute_only: "{{ nvidia_driver_compute_only | default('auto') }}"
  nvidia_driver_prebuilt: "{{ nvidia_driver_prebuilt | default('auto') }}"
  nvidia_driver_fabric_manager: "{{ nvidia_driver_fabric_manager | default('auto') }}"
  nvidia_driver_src: "{{ nvidia_driver_src | default('', true) }}"
  nvidia_driver_checksum: "{{ nvidia_driver_checksum | default('', true) }}"
  nvidia_driver_kernel: "{{ nvidia_driver_kernel | default('', true) }}"
  legacy_variables: "{{ dict(__stack_legacy_names | zip(query('ansible.builtin.vars', *__stack_legacy_names))) }}"
  signs_modules: "{{ nvidia_driver_signing_certificate | default('', true) | length > 0 }}"
  cuda_toolkit_version: "{{ cuda_toolkit_version }}"
  cuda_toolkit_components: "{{ cuda_toolkit_components | default([]) }}"
  cuda_toolkit_compat: "{{ cuda_toolkit_compat | default(false) }}"
  cudnn_version: "{{ cudnn_version }}"
  cudnn_components: "{{ cudnn_components | default([]) }}"
  gpufleet_container_toolkit: "{{ gpufleet_container_toolkit | default(false) }}"
  nvidia_container_toolkit_version: "{{ nvidia_container_toolkit_version | default('auto') }}"
  gpufleet_framework: "{{ gpufleet_framework | default([]) }}"
  gpufleet_assume_gpus: "{{ gpufleet_assume_gpus | default([]) }}"
  gpufleet_platform: "{{ gpufleet_platform | default('auto', true) }}"
