---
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
