---
- name: Verify the host
  gpufleet.nvidia.cuda_verify:
    checks: >-
      {{ gpufleet_verify_checks | gpufleet.nvidia.as_list('gpufleet_verify_checks')
         if gpufleet_verify_checks is defined else omit }}
    skip: >-
      {{ __verify_skip | default(gpufleet_verify_skip | default([])) | gpufleet.nvidia.as_list('gpufleet_verify_skip') }}
    timeout: "{{ gpufleet_verify_timeout | default(omit) }}"
    use_busy_gpus: "{{ gpufleet_verify_use_busy_gpus | default(omit) }}"
    python: "{{ gpufleet_verify_python | default(omit) }}"
    frameworks: >-
      {{ gpufleet_verify_frameworks | gpufleet.nvidia.as_list('gpufleet_verify_frameworks')
         if gpufleet_verify_frameworks is defined else omit }}
    search_paths: >-
      {{ gpufleet_facts_search_paths | default([]) | gpufleet.nvidia.as_list('gpufleet_facts_search_paths')
         + __stack_plan.prefixes | default([]) }}
    platform: "{{ gpufleet_platform | default('auto', true) | trim | lower }}"
  register: __verify_result
  # The closing table reports failures. A failed check need not also print the whole result.
  failed_when: __verify_result.checks is not defined
  ignore_errors: true
  ignore_unreachable: true
