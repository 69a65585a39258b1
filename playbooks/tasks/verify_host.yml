---
- name: Verify the host
  gpufleet.nvidia.cuda_verify:
    checks: "{{ gpufleet_verify_checks | default(omit) }}"
    skip: "{{ gpufleet_verify_skip | default(omit) }}"
    timeout: "{{ gpufleet_verify_timeout | default(omit) }}"
    use_busy_gpus: "{{ gpufleet_verify_use_busy_gpus | default(omit) }}"
    python: "{{ gpufleet_verify_python | default(omit) }}"
    frameworks: "{{ gpufleet_verify_frameworks | default(omit) }}"
    search_paths: >-
      {{ gpufleet_facts_search_paths | default([], true) if __stack_plan.prefixes | default([]) | length == 0
         else [gpufleet_facts_search_paths | default([], true), __stack_plan.prefixes] | flatten }}
    platform: "{{ gpufleet_platform | default('auto', true) }}"
  register: __verify_result
  # The closing table reports failures. A failed check need not also print the whole result.
  failed_when: __verify_result.checks is not defined
  ignore_errors: true
  ignore_unreachable: true
